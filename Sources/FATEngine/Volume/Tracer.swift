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

    struct Event {
        let operation: Operation
        let node: NodeID
        let name: FileName?
        let duration: Duration
        let errno: Int32

        /// The volume's lock is held.
        func record(in nodes: NodeTable) -> TraceRecord { record(folder: nodes[node]?.path ?? "…") }

        func record(folder: String) -> TraceRecord {
            let path = name.map { folder == "/" ? "/\($0)" : "\(folder)/\($0)" } ?? folder
            return TraceRecord(operation: operation.rawValue, path: path, duration: duration, errno: errno)
        }
    }

    private struct State {
        /// A ring, in which the oldest gives way to the next.
        var recent = [Event?](repeating: nil, count: eventCount)
        var oldest = 0
        var observers: [Int: Observer] = [:]
        var lastToken = 0

        var events: [Event] { (recent[oldest...] + recent[..<oldest]).compactMap(\.self) }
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
        (state.withLockIfAvailable { $0.events } ?? []).map { $0.record(folder: "(inode \($0.node.rawValue))") }
    }

    var events: [Event] { state.withLock { $0.events } }

    /// Returns the observers, if there are any.
    func note(_ event: Event) -> [Observer]? {
        state.withLock {
            $0.recent[$0.oldest] = event
            $0.oldest = ($0.oldest + 1) % Self.eventCount
            return $0.observers.isEmpty ? nil : Array($0.observers.values)
        }
    }
}
