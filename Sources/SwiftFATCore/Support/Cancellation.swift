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

    static func watching<Value: Sendable>(_ body: (Cancellation) async throws(VolumeError) -> Value)
        async throws(VolumeError) -> Value
    {
        let cancellation = Cancellation()
        return try await withTaskCancellationHandler { () -> Result<Value, VolumeError> in
            do throws(VolumeError) { return .success(try await body(cancellation)) } catch { return .failure(error) }
        } onCancel: {
            cancellation.request()
        }.get()
    }
}

extension Medium {
    /// For long work, which learns of a cancellation from its meter.
    func perform<Value: Sendable>(
        reporting progress: (@Sendable (CopyProgress) -> Void)?,
        _ work: @escaping @Sendable (Meter) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await Cancellation.watching { cancellation throws(VolumeError) in
            try await perform { () throws(VolumeError) in try work(Meter(cancellation, report: progress)) }
        }
    }
}
