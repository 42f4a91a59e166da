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
    private struct Entry {
        var job: Job?
        var uses = 0

        mutating func use() -> (Job?, Int) {
            uses += 1
            return (job, uses)
        }
    }

    private static let limit = 1024

    private let known = Locked<[NumberKey: Entry]>([:])
    private let broker: Broker

    init(asking broker: Broker) { self.broker = broker }

    /// Nil for a thread that our namespace hides.
    func job(of thread: pid_t) -> Job? {
        let key = NumberKey(Int(thread))
        let (job, uses) = known.withLock {
            $0[key, default: Entry()].use()
        }
        // A thread can turn into another program, and mostly does so early.
        guard uses.nonzeroBitCount == 1 else { return job }
        let current = broker.job(of: thread)
        known.withLock {
            if $0.count >= Self.limit { $0 = [:] }
            $0[key] = Entry(job: current, uses: uses)
        }
        return current
    }
}
