import CFATLinux
import FATDisk
import FATMount
import FATSupport
import FATUdev
import Glibc

/// What follows when a reader reports that its card has changed.
///
/// The reader's nodes stay, so systemd ends nothing by itself. And the kernel keeps the old card's partitions, and
/// ignores the new card's, if any of them was in use at that moment. They are then read again, often twice, and a mount
/// that the first reading started would be ended by the second. So udev starts none meanwhile, and this starts them after.
package struct CardSwap {
    private let disk: String

    /// Takes the kernel's name for the whole disk, such as `sdb`.
    package init(disk: String) { self.disk = String(disk.split(separator: "/").last ?? "") }

    private var node: String { "/dev/\(disk)" }
    private var hasCard: Bool { SystemFiles.number(at: "/sys/class/block/\(disk)/size") ?? 0 > 0 }
    /// This file exists while the partitions may be an earlier card's, and lists the processes that were using that.
    /// The udev rules look for it, and it outlasts a run that the next change ends.
    private var staleSign: String { "\(AutomountLog.standardFolder)/\(disk).stale" }

    private var logs: [AutomountLog] {
        let partitions = SystemFiles.names(in: "/sys/class/block/\(disk)").filter { $0.hasPrefix(disk) }
        return ([disk] + partitions).map { AutomountLog(device: $0) }
    }

    /// The records of the card that is in the reader now.
    private var currentRecords: [AutomountRecord] { logs.compactMap(\.current) }

    /// Why the card in the reader cannot be mounted yet.
    package var obstacle: String? {
        guard hasCard, let ids = SystemFiles.text(at: staleSign)?.split(separator: " ") else { return nil }
        let names = ActiveMount.names(ofProcesses: ids.compactMap { Int($0) })
        return "waiting for programs to close their files on the card before" + (names.map { ": \($0)" } ?? "")
    }

    /// Ends the old card's mounts, and has the new card's made.
    package func follow() throws(VolumeError) {
        let outdated = logs.filter { log in
            log.latest.map { $0.record.folder != nil && ($0.medium == nil || $0.medium != log.currentMedium) } ?? false
        }
        if !outdated.isEmpty, try !keepsCard(of: outdated) {
            // Once a mount is detached, nothing shows who is using it.
            let users = outdated.flatMap { Automount(device: $0.device).mount?.processesUsingIt ?? [] }
            let sign = try Descriptor(path: staleSign, flags: O_WRONLY | O_CREAT | O_APPEND, mode: 0o644)
            let text = users.map { "\($0) " }.joined()
            withExtendedLifetime(sign) { _ = write(sign.number, text, text.utf8.count) }
            do { try Systemd.stopMounts(of: outdated.map(\.device)) } catch { Log.notice(error) }
        }
        guard SystemFiles.status(of: staleSign) != nil else {
            // New partitions announce themselves. A volume that fills the card does not.
            if hasCard, currentRecords.isEmpty { startMount(of: disk) }
            return
        }
        guard awaitPartitions() else { return }
        Systemd.awaitDeviceEvents()
        unlink(staleSign)
        // The old card may have been the reason for a refusal.
        for log in logs where hasCard && log.current.map({ $0.refusal != nil }) ?? true {
            startMount(of: log.device)
        }
    }

    /// Some readers report a change whenever they wake. If so, all that was known of the card still holds.
    private func keepsCard(of mounted: [AutomountLog]) throws(VolumeError) -> Bool {
        // Taken first, so that a change which comes meanwhile is looked into as well.
        let medium = AutomountLog(device: disk).currentMedium
        guard medium != nil, mounted.allSatisfy({ Automount(device: $0.device).mount?.hasItsCard == true }) else {
            return false
        }
        let before = mounted.compactMap { $0.latest?.medium }
        for log in logs {
            guard let latest = log.latest, latest.medium.map(before.contains) == true else { continue }
            try log.record(latest.record, medium: medium)
        }
        return true
    }

    private func startMount(of device: String) {
        guard (try? Udev().device(atNode: "/dev/\(device)"))?["SWIFTFAT_AUTOMOUNT"] == "1" else { return }
        do { try Systemd.startMount(of: device) } catch { Log.notice(error) }
    }

    /// Has the partitions read again, once no program holds on to the old card. False if there is no card to wait for.
    private func awaitPartitions() -> Bool {
        var attempts = 0
        while currentRecords.allSatisfy({ $0.refusal != nil }), !rereadPartitions() {
            attempts += 1
            // The first refusals may only be udev having a look.
            if attempts == 10 {
                guard let obstacle else { return false }
                Log.notice("\(node): \(obstacle)")
            }
            usleep(attempts < 10 ? 200_000 : 1_000_000)
        }
        return true
    }

    private func rereadPartitions() -> Bool {
        guard !Claim.isHeldExclusively(device: node) else { return false }
        guard let drive = try? Descriptor(path: node, flags: O_RDONLY | O_NONBLOCK) else { return true }
        return withExtendedLifetime(drive) { linux_reread_partitions(drive.number) == 0 || errno != EBUSY }
    }
}
