import CFATLinux
import FATSupport
import Glibc

/// A tiny process that keeps the right to unmount, so that the driver, which reads untrusted disks, need not.
///
/// It takes no arguments from the driver, and can only unmount the one mount that it was made for.
struct UnmountHelper {
    private let line: Descriptor

    /// Call this on the thread that lasts as long as the driver.
    init(for mount: ActiveMount) throws(VolumeError) {
        let ends = try ChildProcess.socketPair(for: "cannot start a process")
        guard let life = linux_mark_thread_life() else { throw .system("cannot start a process") }
        let child = linux_fork()
        guard child >= 0 else { throw .system("cannot start a process") }
        if child == 0 { Self.serve(mount, line: ends[1], life: life) }
        close(ends[1])
        line = Descriptor(owning: ends[0])
    }

    /// Returns when the mount is gone from the mount table.
    func unmount() {
        var answer: UInt8 = 0
        guard send(line.number, "u", 1, Int32(MSG_NOSIGNAL)) == 1 else { return }
        _ = retryingInterrupts { read(line.number, &answer, 1) }
    }

    /// Ends the helper, which must not take a later mount on the same folder for ours.
    func dismiss() { shutdown(line.number, Int32(SHUT_WR)) }

    /// It ends with the driver. The signals that would end it sooner are blocked already.
    private static func serve(_ mount: ActiveMount, line: Int32, life: UnsafeMutableRawPointer) -> Never {
        linux_close_all_but(line)
        linux_name_thread("fat-unmounter")
        _ = linux_limit_privileges(1)
        nonisolated(unsafe) let life = life
        _ = try? SystemThread(name: "driver watch") {
            linux_await_thread_death(life)
            freeKilledDriver(of: mount)
        }
        var order: UInt8 = 0
        if retryingInterrupts({ read(line, &order, 1) }) == 1 { mount.unmountOrDetach() }
        _exit(0)
    }

    /// A thread that waits in the kernel to drop pages outlives even SIGKILL. It keeps /dev/fuse open, and so the
    /// request that it waits for never fails. Forcing an unmount fails them all, even if the mount is too busy to go.
    private static func freeKilledDriver(of mount: ActiveMount) {
        // A driver that is not stuck closes our line meanwhile, which ends this process.
        sleep(1)
        if mount.isInPlace { umount2(mount.mountPoint, Int32(MNT_FORCE | UMOUNT_NOFOLLOW)) }
    }
}
