import CFATLinux
import FATSupport
import Glibc

/// A tiny process that keeps the right to unmount, so that the driver, which reads untrusted disks, need not.
///
/// It takes no arguments from the driver, and can only unmount the one mount that it was made for.
struct UnmountHelper {
    private let line: Descriptor

    init(for mount: ActiveMount) throws(VolumeError) {
        let ends = try ChildProcess.socketPair(for: "cannot start a process")
        let child = linux_fork()
        guard child >= 0 else { throw .system("cannot start a process") }
        if child == 0 { Self.keep(mount, line: ends[1]) }
        close(ends[1])
        line = Descriptor(owning: ends[0])
    }

    /// Returns when the mount is gone from the mount table.
    func unmount() {
        var answer: UInt8 = 0
        guard send(line.number, "u", 1, Int32(MSG_NOSIGNAL)) == 1 else { return }
        _ = retryingInterrupts { read(line.number, &answer, 1) }
    }

    /// It ends with the driver. The signals that would end it sooner are blocked already.
    private static func keep(_ mount: ActiveMount, line: Int32) -> Never {
        linux_close_all_but(line)
        linux_name_thread("fat-keeper")
        _ = linux_limit_privileges(1)
        var order: UInt8 = 0
        if retryingInterrupts({ read(line, &order, 1) }) == 1 { mount.unmountOrDetach() }
        _exit(0)
    }
}
