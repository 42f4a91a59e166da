import FATSupport
import Glibc

/// Runs `work`, which may block, away from Swift's cooperative threads. Once begun, it is not cancelled.
package func blocking<Value: Sendable, Failure>(
    in pool: BlockingPool = .shared, _ work: @escaping @Sendable () throws(Failure) -> Value
) async throws(Failure) -> Value {
    try await withCheckedContinuation { continuation in
        pool.submit { continuation.resume(returning: Result(catching: work)) }
    }.get()
}

/// Threads that come with the work, and go when they have been idle for a while.
package final class BlockingPool: @unchecked Sendable {
    package static let shared = BlockingPool(threadLimit: 32)
    /// For users' closures, which may themselves wait for the library.
    static let closures = BlockingPool(threadLimit: 32)
    /// For waits that only other work can end, and that therefore must not take its threads.
    static let waiters = BlockingPool(threadLimit: .max)
    private static let idleLimit = Duration.seconds(5)

    private let threadLimit: Int
    private let monitor = Monitor()
    private let workArrived = Condition()
    private var queue: ArraySlice<(@Sendable () -> Void)?> = []
    private var threadCount = 0
    private var idleCount = 0

    private init(threadLimit: Int) { self.threadLimit = threadLimit }

    func submit(_ work: @escaping @Sendable () -> Void) {
        monitor.lock()
        if queue.count >= idleCount, threadCount < threadLimit,
            (try? SystemThread(name: "swiftfat I/O") { self.serve() }) != nil
        {
            threadCount += 1
        }
        guard threadCount > 0 else {
            // The system refuses us any thread. Blocking the caller is better than losing its data.
            monitor.unlock()
            return work()
        }
        queue.append(work)
        workArrived.wakeOne()
        monitor.unlock()
    }

    private func serve() { while let work = nextWork() { work() } }

    private func nextWork() -> (@Sendable () -> Void)? {
        monitor.withLock {
            let deadline = Uptime.now + Self.idleLimit
            idleCount += 1
            while queue.isEmpty, .now < deadline { monitor.wait(for: workArrived, until: deadline) }
            idleCount -= 1
            guard !queue.isEmpty else {
                threadCount -= 1
                return nil
            }
            // A slice would keep what the work has captured alive.
            defer { queue.removeFirst() }
            return queue[queue.startIndex].take()
        }
    }
}

extension VolumeError {
    static let cancelled = Self(ECANCELED, "the task was cancelled")
    static let tooDeep = Self(ELOOP, "the folders are nested too deeply")
    static let impossibleSize = Self(EOVERFLOW, "its size cannot be true")
}

func requireNotCancelled() throws(VolumeError) {
    if Task.isCancelled { throw .cancelled }
}

/// Nil if `body` fails with the POSIX `code`.
nonisolated(nonsending) func unless<Value>(
    _ code: Int32, _ body: nonisolated(nonsending) () async throws(VolumeError) -> Value
) async throws(VolumeError) -> Value? {
    do { return try await body() } catch { if error.errno == code { return nil } else { throw error } }
}

/// Runs `body` and then `finish`, whatever happens, on the caller's actor. An error of `body` wins.
package nonisolated(nonsending) func running<Value, Failure>(
    _ body: nonisolated(nonsending) () async throws(Failure) -> Value,
    then finish: nonisolated(nonsending) () async throws(Failure) -> Void
) async throws(Failure) -> Value {
    let (outcome, ending) = (await Result(awaiting: body), await Result(awaiting: finish))
    return try outcome.flatMap { value in ending.map { value } }.get()
}

extension Result {
    package nonisolated(nonsending) init(awaiting body: nonisolated(nonsending) () async throws(Failure) -> Success)
        async
    {
        do { self = .success(try await body()) } catch { self = .failure(error) }
    }
}
