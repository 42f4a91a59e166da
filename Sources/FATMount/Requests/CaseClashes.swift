import FATEngine
import FATFormat
import FATSupport
import Glibc

/// Stops a program from copying two files onto one, when their names differ only in case.
///
/// A copier gives itself away: it makes a file with `O_EXCL`, renames it into place, or sets its time after writing it.
/// If it then truncates, removes or replaces that file under another spelling, it is about to lose it, and `mv` would go
/// on to remove the source. Any other program that saves under another spelling means the same file.
final class CaseClashes: Sendable {
    /// How a file came to its name, from the least to the surest sign of a copier.
    enum Arrival: Comparable {
        case written
        /// A program may well remove, under any spelling, a file that it has only renamed.
        case renamed
        case copied
    }

    private struct Mark {
        let thread: pid_t
        let spelling: Spelling
        var arrival: Arrival
    }

    /// Between one and two generations of marks are kept.
    private struct State {
        var young: [NodeID: Mark] = [:]
        var old: [NodeID: Mark] = [:]
        var lastWork = Uptime.now
        var refusalCount = 0

        subscript(node: NodeID) -> Mark? { young[node] ?? old[node] }

        /// A file manager lives on, and what it did before a pause was another job.
        mutating func noteWork() {
            let now = Uptime.now
            if now - lastWork > CaseClashes.pause { (young, old) = ([:], [:]) }
            lastWork = now
        }

        mutating func set(_ mark: Mark, on node: NodeID) {
            noteWork()
            if young.count >= CaseClashes.generationSize { (young, old) = ([:], young) }
            young[node] = mark
        }
    }

    private static let generationSize = 49_152
    private static let pause = Duration.seconds(60)
    private static let loggedRefusals = 100

    private let state = Locked(State())
    private let broker: Broker
    private let log: @Sendable (String) -> Void

    init(broker: Broker, log: @escaping @Sendable (String) -> Void) { (self.broker, self.log) = (broker, log) }

    /// For a new file or folder, or one that is to start afresh.
    func noteArrival(of node: NodeID, as spelling: Spelling, by thread: pid_t, _ arrival: Arrival) {
        state.withLock { $0.set(Mark(thread: thread, spelling: spelling, arrival: arrival), on: node) }
    }

    /// For a file that is truncated or renamed. It stays a copy if it was one.
    func noteChange(of node: NodeID, as spelling: Spelling, by thread: pid_t, _ arrival: Arrival) {
        state.withLock {
            let earlier = $0[node].flatMap { $0.thread == thread || arrival == .renamed ? $0.arrival : nil }
            $0.set(Mark(thread: thread, spelling: spelling, arrival: max(earlier ?? arrival, arrival)), on: node)
        }
    }

    func noteGivenTime(of node: NodeID, by thread: pid_t) {
        state.withLock {
            guard var mark = $0[node], mark.thread == thread else { return }
            mark.arrival = .copied
            $0.young[node] = mark
        }
    }

    /// However long one file takes, that is no pause.
    func noteWriting() { state.withLock { $0.lastWork = .now } }

    func forget(_ node: NodeID) { state.withLock { ($0.young[node], $0.old[node]) = (nil, nil) } }

    /// Throws `code` if the thread's program has just copied `node` here under another spelling.
    func require(
        _ node: NodeID, isNoCopyOf thread: pid_t, unlessSpelled spelling: Spelling, name: @autoclosure () -> FileName?,
        least: Arrival = .renamed, code: Int32 = EEXIST
    ) throws(VolumeError) {
        let mark = state.withLock {
            $0.noteWork()
            return $0[node]
        }
        guard let mark, mark.arrival >= least, mark.spelling != spelling, isOneProgram(mark.thread, thread) else {
            return
        }
        let count = state.withLock {
            $0.refusalCount += 1
            return $0.refusalCount
        }
        if count <= Self.loggedRefusals {
            log(
                "A program has brought two names that differ only in case\(name().map { ", such as '\($0)'" } ?? ""). "
                    + "The volume can hold only one, so the second was refused. Rename one of them at the source.")
        }
        throw VolumeError(code)
    }

    private func isOneProgram(_ one: pid_t, _ other: pid_t) -> Bool {
        // All threads that our namespace hides show as 0.
        guard one != 0, other != 0 else { return false }
        return one == other || broker.program(of: one).map { $0 == broker.program(of: other) } ?? false
    }
}
