import FATSupport

/// Lets a job that blocks call async code, and report to a closure that is not `Sendable`.
///
/// Both run in the task that waits for the job, while the job waits in turn. Each time, the job learns whether that
/// task has been cancelled.
final class Relay<Report: Sendable>: @unchecked Sendable {
    private typealias Errand = @Sendable () async -> Void

    let cancellation = Cancellation()
    private let monitor = Monitor()
    /// Set while it is the job's turn. It gets nil at the end.
    private var task: CheckedContinuation<Errand?, Never>?
    private var reports: [Report] = []

    nonisolated(nonsending) static func run<Value: Sendable>(
        reportingTo receive: (Report) throws(VolumeError) -> Void,
        job: @escaping @Sendable (Relay) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        let (relay, outcome) = (Relay(), Locked<Result<Value, VolumeError>?>(nil))
        var failure: VolumeError?
        BlockingPool.waiters.submit {
            relay.awaitTurn()
            let result = Result { () throws(VolumeError) in try job(relay) }
            outcome.withLock { $0 = result }
            relay.monitor.withLock { relay.task.take() }?.resume(returning: nil)
        }
        while true {
            if Task.isCancelled || failure != nil { relay.cancellation.request() }
            let errand = await withCheckedContinuation { task in
                relay.monitor.withLock {
                    relay.task = task
                    relay.monitor.wakeAll()
                }
            }
            do throws(VolumeError) {
                if failure == nil { for report in relay.reports { try receive(report) } }
            } catch { failure = error }
            relay.reports.removeAll(keepingCapacity: true)
            guard let errand else { break }
            await errand()
        }
        if let failure { throw failure }
        return try outcome.withLock { $0 }!.get()
    }

    /// Unless it is wanted `now`, it waits for others, or for the next call.
    func report(_ report: consuming Report, now: Bool = false) {
        reports.append(report)
        if now || reports.count >= 256 { try? call {} }
    }

    func call<Value: Sendable>(_ work: @escaping @Sendable () async throws(VolumeError) -> Value) throws(VolumeError)
        -> Value
    {
        let outcome = Locked<Result<Value, VolumeError>?>(nil)
        monitor.withLock { task.take() }?.resume(returning: {
            let result = await Result(awaiting: work)
            outcome.withLock { $0 = result }
        })
        awaitTurn()
        return try outcome.withLock { $0 }!.get()
    }

    private func awaitTurn() { monitor.withLock { while task == nil { monitor.wait() } } }
}
