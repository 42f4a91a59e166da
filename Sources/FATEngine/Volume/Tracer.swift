import FATSupport
import Glibc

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
            space
        case makeFolder = "mkdir"
        case removeFolder = "rmdir"
    }

    struct Event {
        let operation: Operation
        let node: NodeID
        let name: FileName?
        let duration: Duration
        let errno: Int32
    }

    private struct State {
        var ring: [Event] = []
        var count = 0
        var observers: [Int: Observer] = [:]
        var lastToken = 0

        var events: [Event] { Array(ring[(count % max(ring.count, 1))...] + ring[..<(count % max(ring.count, 1))]) }
    }

    private static let ringLength = 32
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
        (state.withLockIfAvailable { $0.events } ?? []).map { record(of: $0, folder: "(inode \($0.node.rawValue))") }
    }

    var events: [Event] { state.withLock { $0.events } }

    /// Returns the observers, if there are any.
    func note(_ event: Event) -> [Observer]? {
        state.withLock {
            if $0.ring.count < Self.ringLength {
                $0.ring.append(event)
            } else {
                $0.ring[$0.count % Self.ringLength] = event
            }
            $0.count += 1
            return $0.observers.isEmpty ? nil : Array($0.observers.values)
        }
    }

    func record(of event: Event, folder: String) -> TraceRecord {
        let path = event.name.map { folder == "/" ? "/\($0)" : "\(folder)/\($0)" } ?? folder
        return TraceRecord(
            operation: event.operation.rawValue, path: path, duration: event.duration, errno: event.errno)
    }
}

extension LiveVolume {
    func traced<Value>(
        _ operation: Tracer.Operation, _ node: NodeID, _ name: FileName? = nil, code: (Value) -> Int32 = { _ in 0 },
        _ body: () throws(VolumeError) -> Value
    ) throws(VolumeError) -> Value {
        let start = Uptime.now
        let result = Result(catching: body)
        let errno =
            switch result {
            case .success(let value): code(value)
            case .failure(let error): error.errno
            }
        let event = Tracer.Event(operation: operation, node: node, name: name, duration: .now - start, errno: errno)
        if let observers = tracer.note(event) {
            let record = monitor.withLock { describe(event) }
            for observer in observers { observer(record) }
        }
        return try result.get()
    }

    /// The caller holds the lock.
    func recentOperations() -> [TraceRecord] { tracer.events.map(describe) }

    private func describe(_ event: Tracer.Event) -> TraceRecord {
        tracer.record(of: event, folder: tree.nodes[event.node].map(tree.path) ?? "…")
    }
}
