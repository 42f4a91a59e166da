import FATSupport
import Synchronization

/// Hands values to any number of streams.
final class Broadcast<Topic: Sendable, Value: Sendable>: Sendable {
    private typealias Listener = (topic: Topic, continuation: AsyncStream<Value>.Continuation)

    /// Nil once finished.
    private let listeners = Locked<[Int: Listener]?>([:])
    private let lastKey = Atomic(0)

    func stream(for topic: Topic, startingWith first: Value? = nil, onEnd: @escaping @Sendable () -> Void = {})
        -> AsyncStream<Value>
    {
        let (stream, continuation) = AsyncStream<Value>.makeStream()
        let key = lastKey.add(1, ordering: .relaxed).newValue
        continuation.onTermination = { [weak self] _ in
            _ = self?.listeners.withLock { $0?.removeValue(forKey: key) }
            onEnd()
        }
        if let first { continuation.yield(first) }
        if listeners.withLock({ $0?[key] = (topic, continuation) }) == nil { continuation.finish() }
        return stream
    }

    func send(_ value: (Topic) -> Value) {
        for listener in (listeners.withLock { $0 } ?? [:]).values { listener.continuation.yield(value(listener.topic)) }
    }

    func finish() {
        for listener in (listeners.withLock { $0.take() } ?? [:]).values { listener.continuation.finish() }
    }

    deinit { finish() }
}
