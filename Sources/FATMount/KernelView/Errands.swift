import FATSupport

/// Jobs that wait for the kernel, run on threads of their own.
///
/// The kernel may in turn be waiting for any request, so a thread that serves requests must never wait for it.
final class Errands: @unchecked Sendable {
    private let monitor = Monitor()
    private let work = Condition()
    private var queue: [@Sendable () -> Void] = []
    private var runningCount = 0
    private var isStopped = false

    func start(threads count: Int, named name: String) throws(VolumeError) {
        for _ in 0..<count { _ = try SystemThread(name: name) { self.run() } }
    }

    func add(_ job: @escaping @Sendable () -> Void) {
        monitor.withLock { queue.append(job) }
        work.wakeOne()
    }

    /// Starts no more jobs, and returns when none is running.
    func stop() {
        monitor.withLock {
            isStopped = true
            while runningCount > 0 { monitor.wait() }
        }
    }

    private func run() {
        monitor.lock()
        while true {
            while queue.isEmpty || isStopped { monitor.wait(for: work) }
            let job = queue.removeFirst()
            runningCount += 1
            monitor.withoutLock(job)
            runningCount -= 1
            monitor.wakeAll()
        }
    }
}
