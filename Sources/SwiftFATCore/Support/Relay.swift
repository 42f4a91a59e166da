import FATSupport

/// Lets a job that blocks call async code, and report to a closure that is not `Sendable`.
///
/// Both run in the task that waits for the job. The job waits for a call in turn, but goes on while that task takes in
/// a batch of reports. After each call or batch, it learns whether the task has been cancelled.
final class Relay<Report: Sendable>: @unchecked Sendable {
    private typealias Errand = @Sendable () async -> Void
    /// The last one has no errand.
    private typealias Handover = (reports: [Report], errand: Errand?)

    private static var batchSize: Int { 256 }

    let cancellation = Cancellation()
    private let monitor = Monitor()
    /// Set while that task has nothing to do.
    private var task: CheckedContinuation<Handover, Never>?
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
            relay.handOver(nil)
        }
        while true {
            if Task.isCancelled || failure != nil { relay.cancellation.request() }
            let (reports, errand): Handover = await withCheckedContinuation { task in
                relay.monitor.withLock {
                    relay.task = task
                    relay.monitor.wakeAll()
                }
            }
            do throws(VolumeError) {
                if failure == nil { for report in reports { try receive(report) } }
            } catch { failure = error }
            guard let errand else { break }
            await errand()
        }
        if let failure { throw failure }
        return try outcome.withLock { $0 }!.get()
    }

    /// Unless it is wanted `now`, it waits for others, or for the next call.
    func report(_ report: consuming Report, now: Bool = false) {
        reports.append(report)
        if now { try? call {} } else if reports.count >= Self.batchSize { handOver {} }
    }

    func call<Value: Sendable>(_ work: @escaping @Sendable () async throws(VolumeError) -> Value) throws(VolumeError)
        -> Value
    {
        let outcome = Locked<Result<Value, VolumeError>?>(nil)
        handOver {
            let result = await Result(awaiting: work)
            outcome.withLock { $0 = result }
        }
        awaitTurn()
        return try outcome.withLock { $0 }!.get()
    }

    private func handOver(_ errand: Errand?) {
        awaitTurn()
        let batch = exchange(&reports, with: [])
        reports.reserveCapacity(batch.count)
        monitor.withLock { task.take() }?.resume(returning: (batch, errand))
    }

    private func awaitTurn() { monitor.withLock { while task == nil { monitor.wait() } } }
}
