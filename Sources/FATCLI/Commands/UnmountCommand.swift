import FATLink
import FATMount
import FATSupport
import Glibc

enum UnmountCommand: Command {
    private static let target = Argument(
        name: "DIR|SOURCE", kind: .file, help: "The mount point, or what is mounted there")
    private static let lazy = Option(
        name: "lazy", letter: "l", help: "If it is in use, take it off its folder now, and finish when that use ends")

    static let syntax = Syntax(
        name: "unmount", summary: "Unmount a volume, and wait until everything is on the device.", arguments: [target],
        options: [lazy],
        details: "Fails if a program is using the volume, and names it. Fails too if any change could not be written, "
            + "and names the files.")

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let mount = try ActiveMount.named(LinkPort.standardName(of: call[target]))
        // We may have been started in the volume, and are not to keep it busy ourselves.
        _ = chdir("/")
        do { return try unmount(mount) } catch {
            guard error.errno == EBUSY, call.has(lazy) else { throw error }
            mount.detach()
            guard !mount.isInPlace else { throw error }
            Terminal.report("\(error.context). It is detached, but do not remove the device until that has ended.")
            return .success
        }
    }

    private static func unmount(_ mount: ActiveMount) throws(VolumeError) -> ExitStatus {
        guard let reports = try? mount.reports() else {
            try mount.abortIfDriverIsDead() ? unmountOnceLeft(mount) : mount.unmount()
            throw unconfirmed(mount)
        }

        // Unmounting may itself take until all is written, and progress is to show meanwhile.
        let outcome = Locked<Result<Void, VolumeError>?>(nil)
        let others = mount.views.map(\.entry).filter { $0 != mount.entry }
        // Unmounting takes with it those that were propagated from this one.
        var remaining: ActiveMount? { mount.views.first { others.contains($0.entry) } }
        let unmounting = try SystemThread(name: "unmount") {
            if !others.isEmpty { mount.writeBack() }
            let result = Result { () throws(VolumeError) in try mount.unmount() }
            outcome.withLock { $0 = result }
        }
        var final: Report?
        var isElsewhere = false
        for (count, report) in reports.enumerated() {
            if case .failure? = outcome.withLock({ $0 }) { break }
            // A driver that has written everything and goes on is serving a copy of the mount, as in a container.
            let isCopied =
                count > 5 && (report.activity.isSettled || report.activity.failure != nil) && !mount.isInPlace
            if report.isFinal || isCopied || isElsewhere {
                final = report
                break
            }
            // On another folder, programs may go on writing for ever. The next report covers what was written here.
            if case .success? = outcome.withLock({ $0 }) { isElsewhere = remaining != nil }
            if count > 0 {
                Terminal.showProgress("Writing: \(String(byteCount: report.activity.unwrittenBytes)) to go")
            }
        }
        Terminal.clearProgress()
        if final == nil { mount.abortIfDriverIsDead() }
        unmounting.join()
        try outcome.withLock { $0 }?.get()
        guard let final else { throw unconfirmed(mount) }
        for line in final.lostFiles?.lines(under: mount.mountPoint) ?? [] { Terminal.report(line) }
        try final.requireNoLoss()
        if !final.isFinal, let other = remaining {
            Terminal.report("the volume is still mounted on \(other.mountPoint.printable)")
        }
        return .success
    }

    /// Programs that have just been freed need a moment to fail, and to close their files.
    private static func unmountOnceLeft(_ mount: ActiveMount) throws(VolumeError) {
        let deadline = Uptime.now + .seconds(2)
        while mount.isInPlace {
            do { return try mount.unmount() } catch {
                guard error.errno == EBUSY, Uptime.now < deadline else { throw error }
                usleep(20_000)
            }
        }
    }

    private static func unconfirmed(_ mount: ActiveMount) -> VolumeError {
        VolumeError(
            EIO, "unmounted \(mount.mountPoint.printable), but its driver did not say whether everything was written",
            remedy: "Mounting the volume again mends whatever was interrupted.")
    }
}
