import FATSupport
import Glibc

/// The piece of work that a thread belongs to.
struct Job {
    /// The programs whose ways call for more care than others'.
    enum Command: String { case mv, rsync }

    /// All threads and processes of one job have the same.
    let leader: pid_t
    let command: Command?
}

/// Spares most requests the round trip to the broker.
final class Jobs: Sendable {
    private static let limit = 1024

    private let known = Locked<[NumberKey: (job: Job?, uses: Int)]>([:])
    private let broker: Broker

    init(asking broker: Broker) { self.broker = broker }

    /// Nil for a thread that our namespace hides.
    func job(of thread: pid_t) -> Job? {
        var (job, uses) = known.withLock { $0[Int(thread)] } ?? (nil, 0)
        uses += 1
        // A thread can turn into another program, and mostly does so early.
        if uses.nonzeroBitCount == 1 { job = broker.job(of: thread) }
        known.withLock {
            if $0.count >= Self.limit { $0 = [:] }
            $0[Int(thread)] = (job, uses)
        }
        return job
    }
}
