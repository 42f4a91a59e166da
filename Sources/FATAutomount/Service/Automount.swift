import FATLink
import FATMount
import FATSupport
import FATUdev
import Glibc
import SwiftFATCore

/// The automatic mount of one device. Its steps are those of `swiftfat@.service`, each in a process of its own.
package struct Automount {
    private enum Outcome {
        case ready(ReservedMedium, MountOptions, Site)
        case leftAlone(because: String)
    }

    private let node: String
    private let log: AutomountLog

    /// Takes a node such as `/dev/sdb1`, or just its name. The device may be gone.
    package init(device: String, records: String = AutomountLog.standardFolder) {
        let path = device.hasPrefix("/") ? device : "/dev/\(device)"
        node = SystemFiles.realPath(of: path) ?? path
        log = AutomountLog(device: String(node.split(separator: "/").last ?? ""), folder: records)
    }

    /// Our mount of the device. One that somebody made by hand does not count.
    package var mount: ActiveMount? {
        let folder = log.latest?.record.folder
        return ActiveMount.all.last {
            folder.map($0.entry.isOn) == true && [node, LinkPort.prefix + node].contains($0.entry.source)
        }
    }

    /// Why the volume that is there now was not mounted.
    package var refusal: String? { log.current?.refusal }

    /// Mounts the volume unless it is to be left alone, and serves it until it is unmounted.
    package func run() throws(VolumeError) {
        guard mount == nil else { throw VolumeError(EBUSY, "\(node.printable) is mounted already") }
        let medium = log.currentMedium
        let driver: Driver
        do throws(VolumeError) {
            let outcome: Outcome
            do { outcome = try prepare(medium: medium) } catch {
                giveUp(because: error, medium: medium)
                throw error
            }
            switch outcome {
            case .ready(let source, let options, let site):
                driver = try Driver.start(on: source, at: site, options: options)
            case .leftAlone(let reason):
                Log.notice("not mounting \(node): \(reason)")
                return try log.record(AutomountRecord(refusal: reason), medium: medium)
            }
        } catch {
            throw error.about("not mounting \(node.printable)")
        }
        try driver.serve()
    }

    /// Unmounts while the driver still serves, so that it also gets what programs have changed through `mmap`.
    package func stop() { mount?.unmountOrDetach() }

    /// Leaves nothing behind, however the driver ended.
    package func cleanUp() {
        guard let (medium, record) = log.latest, let folder = record.folder else { return }
        try? mount?.unmount(lazily: true)
        MountFolder.remove(folder)
        try? log.record(AutomountRecord(), medium: medium)
    }

    /// Removes the folders that a power cut has left.
    package static func sweep() {
        for root in ((try? Configuration(contentsOf: nil)) ?? Configuration()).roots { MountFolder.sweep(root) }
    }

    private func prepare(medium: String?) throws(VolumeError) -> Outcome {
        let device = try Udev().device(atNode: node)
        let fstab = SystemFiles.text(at: "/etc/fstab") ?? ""
        let candidate = try Candidate(device, node: node)
        if let objection = candidate.objection(fstab: fstab) {
            return .leftAlone(because: objection)
        }
        // A file that cannot be read may be meant to exclude or protect this very volume, so that is an error.
        let configuration = try Configuration(contentsOf: nil)
        // udev does not know a label's code page, and may still describe the card before. A setting for a label may be
        // meant to protect this very volume.
        let (label, serial) = try Scout.identify(
            .path(candidate.source), options: MountOptions(parsing: configuration.settings().options),
            needsLabel: configuration.mindsLabels)
        let settings = configuration.settings(label: label, serial: serial)
        if settings.isExcluded == true { return .leftAlone(because: "\(Configuration.standardPath) excludes it") }

        let owner = Owner(seat: device["ID_SEAT"] ?? "seat0")
        let options = try MountOptions(parsing: [owner.mountOptions] + settings.options + ["nosuid,nodev"])
        try KernelMount.requireFuse()
        let site = Site(
            automount: self, medium: medium, settings: settings, label: label, serial: serial, owner: options.owner)
        return .ready(try Scout.reserve(.path(candidate.source), for: options.purpose), options, site)
    }

    private func giveUp(because error: VolumeError, medium: String?) {
        cleanUp()
        // A partition that has vanished may be back in a moment, and deserves another try.
        guard ![ENOENT, ENXIO, ENOMEDIUM].contains(error.errno) else { return }
        try? log.record(AutomountRecord(refusal: error.forCommands.description), medium: medium)
    }
}

extension Automount {
    /// A folder that is made for the volume, and the command that follows its mount.
    private struct Site: MountSite {
        let isManaged = true
        let automount: Automount
        let medium: String?
        let settings: Configuration.Settings
        let label: String?
        let serial: String?
        let owner: uid_t

        func withFolder(_ mount: (String) throws(VolumeError) -> Void) throws(VolumeError) {
            let folder = try MountFolder.make(
                in: settings.folder, names: FolderName.candidates(label: label, serial: serial))
            defer { withExtendedLifetime(folder) {} }
            try automount.log.record(AutomountRecord(folder: folder.path), medium: medium)
            try mount(folder.path)
            guard let command = settings.command else { return }
            let facts = [
                "FOLDER": folder.path, "DEVICE": automount.node, "LABEL": label?.printable ?? "",
                "SERIAL": serial ?? "",
                "OWNER": "\(owner)",
            ]
            do { try Systemd.launch(command, facts: facts) } catch { Log.notice(error.about(automount.node)) }
        }

        func giveUp(because error: VolumeError) { automount.giveUp(because: error, medium: medium) }
    }
}
