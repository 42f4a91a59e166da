import FATConfinement
import FATSupport
import Glibc
import SwiftFATCore

/// A command that calls the library's public API, which starts threads. One that forks cannot be of this kind.
protocol AsyncCommand: Command, SendableMetatype {
    /// Whether Ctrl-C cancels its task, so that it can tidy up. A second one ends it at once.
    static func tidiesUp(after call: Invocation) -> Bool
    /// What it is confined to. Nil only for a command that reads no volume.
    static func reach(of call: Invocation) -> Reach?
    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus
}

/// These are set before the handler is.
nonisolated(unsafe) private var wakeUp: WakeEvent?
nonisolated(unsafe) private var interruption: Int32 = 0

extension AsyncCommand {
    static func tidiesUp(after call: Invocation) -> Bool { false }

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        // The shell is to see that a signal ended us, and to end its loop too.
        defer { if interruption != 0 { raise(interruption) } }
        guard let reach = reach(of: call) else { return try waitForTask(call) }
        return try reach.confine { () throws(VolumeError) in try waitForTask(call) }
    }

    private static func waitForTask(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let (outcome, event) = (Locked<Result<ExitStatus, VolumeError>?>(nil), try WakeEvent())
        defer { Terminal.clearProgress() }
        if tidiesUp(after: call) { catchInterruptions(waking: event) }
        let task = Task {
            let result = await Result(awaiting: { () throws(VolumeError) in try await perform(call) })
            outcome.withLock { $0 = result }
            event.signal()
        }
        while true {
            _ = event.wait()
            event.reset()
            if interruption != 0 { task.cancel() }
            if let result = outcome.withLock({ $0 }) { return try result.get() }
        }
    }

    private static func catchInterruptions(waking event: WakeEvent) {
        wakeUp = event
        for number in [SIGINT, SIGTERM, SIGHUP] {
            let old = signal(number) { number in
                signal(number, SIG_DFL)
                interruption = number
                wakeUp?.signal()
            }
            if unsafeBitCast(old, to: Int.self) == unsafeBitCast(SIG_IGN, to: Int.self) { signal(number, SIG_IGN) }
        }
    }
}
