import FATFormat
import FATSupport

/// One finished operation on a volume.
public struct TraceRecord: Sendable, Codable, CustomStringConvertible {
    /// What was asked for, such as "create" or "write".
    public let operation: String
    /// The file or folder. A part that was not at hand shows as "…".
    public let path: String
    /// How long the caller waited.
    public let duration: Duration
    /// Zero for success, or the POSIX code of the failure.
    public let errno: Int32

    /// One line that is safe to print.
    public var description: String {
        let result = errno == 0 ? "ok" : VolumeError(errno).context
        return "\(operation) \(path.printable): \(result), \(Int(duration / .microseconds(1))) µs"
    }
}

/// Remembers the last operations, and tells observers of each. Paths are only worked out for those who look.
package final class Tracer: Sendable {
    package typealias Observer = @Sendable (TraceRecord) -> Void

    enum Operation: String {
        case lookup, status, list, create, remove, rename, update, open, close, read, write, resize, allocate, sync,
            space, exchange
        case makeFolder = "mkdir"
        case removeFolder = "rmdir"
    }

    struct Call {
        let operation: Operation
        let node: NodeID
        let duration: Duration
        let errno: Int32
    }

    struct Event {
        let call: Call
        let name: FileName?

        /// The volume's lock is held.
        func record(in nodes: NodeTable) -> TraceRecord { record(folder: nodes[call.node]?.path ?? "…") }

        func record(folder: String) -> TraceRecord {
            let path = name.map { folder == "/" ? "/\($0)" : "\(folder)/\($0)" } ?? folder
            return TraceRecord(
                operation: call.operation.rawValue, path: path, duration: call.duration, errno: call.errno)
        }
    }

    /// A name is slow to copy, so an old one stays in place where a call has none.
    private struct Memory {
        var call: Call?
        var hasName = false
        var name = FileName("")

        var event: Event? { call.map { Event(call: $0, name: hasName ? name : nil) } }

        @inline(__always)
        mutating func note(_ call: Call, name: () -> FileName?) {
            (self.call, hasName) = (call, false)
            if let name = name() { (self.name, hasName) = (name, true) }
        }
    }

    private struct State {
        /// A ring, in which the oldest gives way to the next.
        var ring = [Memory](repeating: Memory(), count: eventCount)
        var oldest = 0
        var observers: [Int: Observer] = [:]
        var lastToken = 0

        var events: [Event] { (ring[oldest...] + ring[..<oldest]).compactMap(\.event) }
    }

    private static let eventCount = 32
    private let state = Locked(State())

    /// Calls `observer` after each operation, on that operation's thread. Returns a token for removing it.
    package func addObserver(_ observer: @escaping Observer) -> Int {
        state.withLock {
            $0.lastToken += 1
            $0.observers[$0.lastToken] = observer
            return $0.lastToken
        }
    }

    package func removeObserver(_ token: Int) { state.withLock { $0.observers[token] = nil } }

    /// The last operations, oldest first, with node numbers for paths. It never waits, so it suits a crash.
    package func lastWords() -> [TraceRecord] {
        (state.withLockIfAvailable { $0.events } ?? []).map { $0.record(folder: "(inode \($0.call.node.rawValue))") }
    }

    var events: [Event] { state.withLock { $0.events } }

    func tell(_ record: TraceRecord) { for observer in state.withLock({ $0.observers }).values { observer(record) } }

    /// Returns whether there are observers to tell.
    @inline(__always)
    func note(_ call: Call, name: () -> FileName?) -> Bool {
        state.withLock {
            $0.ring[$0.oldest].note(call, name: name)
            $0.oldest = ($0.oldest + 1) % Self.eventCount
            return !$0.observers.isEmpty
        }
    }
}
