import FATEngine
import Glibc

/// Whose last operations to log if the process crashes. It is set once, before the handler is.
nonisolated(unsafe) private var crashTracer: Tracer?

package enum Signals {
    private static var stopping: sigset_t {
        var set = sigset_t()
        for number in [SIGTERM, SIGINT, SIGHUP] { sigaddset(&set, number) }
        // `nohup` has us ignore a hang-up, but one that is held back would be delivered all the same.
        var hangUp = sigaction()
        sigaction(SIGHUP, nil, &hangUp)
        if unsafeBitCast(hangUp.__sigaction_handler, to: Int.self) == unsafeBitCast(SIG_IGN, to: Int.self) {
            sigdelset(&set, SIGHUP)
        }
        return set
    }

    /// Holds back the signals that ask us to stop, on this thread and all that it starts, for ``awaitStop()``.
    package static func hold() {
        var set = stopping
        pthread_sigmask(SIG_BLOCK, &set, nil)
        // A shell starts background jobs with SIGINT ignored, and an ignored signal is thrown away.
        signal(SIGINT, SIG_DFL)
        signal(SIGPIPE, SIG_IGN)
        signal(SIGXFSZ, SIG_IGN)
    }

    package static func awaitStop() {
        var (set, number): (sigset_t, Int32) = (stopping, 0)
        while sigwait(&set, &number) != 0 {}
    }

    static func logCrashes(with tracer: Tracer) {
        crashTracer = tracer
        for number in [SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGABRT, SIGFPE] {
            signal(number) { number in
                signal(number, SIG_DFL)
                // Logging is not safe in a handler. If it hangs, the alarm ends the process all the same.
                alarm(2)
                Log.notice("crashed with signal \(number)")
                for record in crashTracer?.lastWords() ?? [] { Log.notice("Before that: \(record)") }
                raise(number)
            }
        }
    }
}
