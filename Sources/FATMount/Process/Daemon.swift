import CFATLinux
import FATSupport
import Glibc

/// A process that goes on in the background, once it has told the command that started it that all is well.
package struct Daemon {
    private let readiness: Int32
    /// The caller's other files. Keeping them would keep its locks held and its pipes from ending.
    private let inherited = SystemFiles.names(in: "/proc/self/fd").compactMap { Int32($0) }.filter {
        // All of our own are marked to close on exec, which an inherited one cannot be.
        $0 > STDERR_FILENO && fcntl($0, F_GETFD) == 0
    }

    /// Returns only in the new process. The old one exits when the new one is ready, or with its status if it fails.
    ///
    /// Call this before any thread is started.
    package init() throws(VolumeError) {
        let ends = try ChildProcess.socketPair(for: "cannot go into the background")
        let child = linux_fork()
        guard child >= 0 else { throw .system("cannot go into the background") }
        close(ends[child == 0 ? 0 : 1])
        readiness = ends[1]
        guard child > 0 else { return }

        var byte: UInt8 = 0
        _exit(retryingInterrupts { read(ends[0], &byte, 1) } == 1 ? 0 : ChildProcess.status(of: child))
    }

    /// Lets go of the terminal, and lets the command return.
    package func detach() {
        setsid()
        let nothing = open("/dev/null", O_RDWR)
        for stream in [STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO] { dup2(nothing, stream) }
        if nothing > STDERR_FILENO { close(nothing) }
        for number in inherited { close(number) }
        Log.detach()
        _ = send(readiness, "!", 1, Int32(MSG_NOSIGNAL))
        close(readiness)
    }
}
