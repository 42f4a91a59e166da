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
        let key = NumberKey(Int(thread))
        let (job, uses) = known.withLock {
            guard let entry = $0.index(forKey: key) else { return (Job?.none, 1) }
            $0.values[entry].uses += 1
            return $0.values[entry]
        }
        // A thread can turn into another program, and mostly does so early.
        guard uses.nonzeroBitCount == 1 else { return job }
        let current = broker.job(of: thread)
        known.withLock {
            if $0.count >= Self.limit { $0 = [:] }
            $0[key] = (current, uses)
        }
        return current
    }
}
