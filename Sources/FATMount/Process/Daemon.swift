import CFATLinux
import FATConfinement
import FATSupport
import Glibc

/// A process that goes on in the background, once it has told the command that started it that all is well.
package struct Daemon {
    private let readiness: Int32
    /// Opened while that still is possible.
    private let nothing = ProcessFiles.nothing

    /// Returns only in the new process. The old one exits when the new one is ready, or with its status if it fails.
    ///
    /// Call this before any thread is started.
    package init() throws(VolumeError) {
        let ends = try ChildProcess.socketPair(for: "cannot go into the background")
        let child = linux_fork()
        guard child >= 0 else { throw .system("cannot go into the background") }
        close(ends[child == 0 ? 0 : 1])
        readiness = ends[1]
        guard child > 0 else {
            // Keeping the caller's files would keep its locks held and its pipes from ending.
            ProcessFiles.closeInherited()
            return
        }

        // The kernel would not mount a device that we too held.
        let report = Descriptor(owning: ends[0])
        ProcessFiles.closeOwn(but: [report])
        var byte: UInt8 = 0
        _exit(retryingInterrupts { read(report.number, &byte, 1) } == 1 ? 0 : ChildProcess.status(of: child))
    }

    /// Lets go of the terminal, and lets the command return.
    package func detach() {
        setsid()
        ProcessFiles.redirect(ProcessFiles.standardStreams, to: nothing)
        Log.detach()
        _ = send(readiness, "!", 1, Int32(MSG_NOSIGNAL))
        close(readiness)
    }
}
