import FATLink
import FATMount
import FATSupport
import FATUdev
import Glibc
import SwiftFATCore

/// The automatic mount of one device. Its steps are those of `swiftfat@.service`, each in a process of its own.
package struct Automount {
    private let node: String
    private let log: AutomountLog

    /// Takes a node such as `/dev/sdb1`, or just its name. The device may be gone.
    package init(device: String, records: String = AutomountLog.standardFolder) {
        let path = device.hasPrefix("/") ? device : "/dev/\(device)"
        node = SystemFiles.realPath(of: path) ?? path
        log = AutomountLog(device: String(node.split(separator: "/").last ?? ""), folder: records)
    }

    /// Our mount of the device, on a second folder if it has left its own. One that somebody made by hand does not count.
    package var mount: ActiveMount? {
        guard let folder = log.latest?.record.folder else { return nil }
        let mounts = ActiveMount.all.filter { [node, LinkPort.prefix + node].contains($0.entry.source) }
        return mounts.last { $0.entry.isOn(folder) } ?? mounts.last(where: \.isAutomatic)
    }

    /// Why the volume that is there now was not mounted.
    package var refusal: String? { log.current?.refusal }

    /// Mounts the volume unless it is to be left alone, and serves it until it is unmounted.
    package func run() throws(VolumeError) {
        guard mount == nil else { throw VolumeError(EBUSY, "\(node.printable) is mounted already") }
        let medium = log.currentMedium
        let driver = try Result { () throws(VolumeError) -> Driver? in
            let plan: (ReservedMedium, MountOptions, Site)?
            do throws(VolumeError) { plan = try prepare(medium: medium) } catch {
                giveUp(because: error, medium: medium)
                throw error
            }
            guard let (source, options, site) = plan else { return nil }
            return try Driver.start(on: source, at: site, options: options)
        }.mapError { $0.about("not mounting \(node.printable)") }.get()
        try driver?.serve()
    }

    /// Unmounts while the driver still serves, so that it also gets what programs have changed through `mmap`.
    package func stop() { mount?.unmountOrDetach() }

    /// Leaves nothing behind, however the driver ended.
    package func cleanUp() {
        guard let (medium, record) = log.latest, let folder = record.folder else { return }
        for view in mount?.views.reversed() ?? [] { try? view.unmount(lazily: true) }
        MountFolder.remove(folder)
        try? log.record(AutomountRecord(), medium: medium)
    }

    /// Throws unless the settings let a desktop mount the volume with our driver.
    package func requireAdmission() throws(VolumeError) {
        let configuration = try Configuration(contentsOf: nil)
        var settings = configuration.settings()
        if configuration.sections.contains(where: { $0.key != .all && $0.value.isExcluded != nil }) {
            let usual = try MountOptions(parsing: settings.options)
            let scout = try Scout(.path(node), for: .inspect, naming: (usual, configuration.mindsLabels, false))
            settings = configuration.settings(label: scout.label, serial: scout.serial)
        }
        guard settings.isExcluded == true else { return }
        throw VolumeError(EPERM, "\(Configuration.standardPath) excludes \(node.printable)")
    }

    /// Removes the folders that a power cut has left.
    package static func sweep() {
        for root in ((try? Configuration(contentsOf: nil)) ?? Configuration()).roots { MountFolder.sweep(root) }
    }

    /// Nil if the volume is to be left alone.
    private func prepare(medium: String?) throws(VolumeError) -> (ReservedMedium, MountOptions, Site)? {
        func leaveAlone(because reason: String) throws(VolumeError) -> (ReservedMedium, MountOptions, Site)? {
            Log.notice("not mounting \(node): \(reason)")
            try log.record(AutomountRecord(refusal: reason), medium: medium)
            return nil
        }
        let device = try Udev().device(atNode: node)
        let candidate = try Candidate(device, node: node)
        if let objection = candidate.objection(fstab: SystemFiles.text(at: "/etc/fstab") ?? "") {
            return try leaveAlone(because: objection)
        }
        // A file or a label that cannot be read may be meant to exclude or protect this very volume, so that is an error.
        let configuration = try Configuration(contentsOf: nil)
        let usual = try MountOptions(parsing: configuration.settings().options)
        // udev does not know a label's code page, and may still describe the card before.
        let scout = try Scout(
            .path(candidate.source), for: usual.purpose, naming: (usual, configuration.mindsLabels, candidate.isLink))
        let settings = configuration.settings(label: scout.label, serial: scout.serial)
        if settings.isExcluded == true { return try leaveAlone(because: "\(Configuration.standardPath) excludes it") }

        let owner = Owner(of: device)
        var options = try MountOptions(parsing: [owner.mountOptions] + settings.options + ["nosuid,nodev"])
        options.isAutomatic = true
        try KernelMount.requireFuse()
        let site = Site(
            automount: self, medium: medium, settings: settings, label: scout.label, serial: scout.serial,
            owner: options.owner)
        guard options.purpose != usual.purpose else { return (scout.medium, options, site) }
        // A driver that is only to read must have no way to write.
        _ = consume scout
        return (try Scout(.path(candidate.source), for: options.purpose).medium, options, site)
    }

    private func giveUp(because error: VolumeError, medium: String?) {
        cleanUp()
        // A partition that has vanished may be back in a moment, and deserves another try.
        guard ![ENOENT, ENXIO, ENOMEDIUM].contains(error.errno) else { return }
        try? log.record(AutomountRecord(refusal: error.forCommands.description), medium: medium)
        // The desktop leaves the volume to us, so nothing else would show that it is there.
        guard error.errno != EBUSY, let device = try? Udev().device(atNode: node) else { return }
        Herald.announceRefusal(of: node, to: Owner(of: device).user)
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
