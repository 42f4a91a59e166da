import FATSupport
import Synchronization

/// Lets work that blocks learn that the task which waits for it has been cancelled.
final class Cancellation: Sendable {
    private let flag = Atomic(false)

    var isRequested: Bool { flag.load(ordering: .relaxed) }

    func request() { flag.store(true, ordering: .relaxed) }

    func check() throws(VolumeError) {
        if isRequested { throw .cancelled }
    }
}

/// Runs work that blocks for long, and learns of a cancellation from its meter.
func cancellable<Value: Sendable>(
    in pool: BlockingPool = .waiters, reporting progress: (@Sendable (CopyProgress) -> Void)?,
    _ work: @escaping @Sendable (Meter) throws(VolumeError) -> Value
) async throws(VolumeError) -> Value {
    let cancellation = Cancellation()
    return try await withTaskCancellationHandler {
        await blocking(in: pool) {
            Result { () throws(VolumeError) in try work(Meter(cancellation, report: progress)) }
        }
    } onCancel: {
        cancellation.request()
    }.get()
}
