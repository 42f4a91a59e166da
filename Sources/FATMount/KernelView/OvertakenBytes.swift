import FATEngine
import FATSupport

/// The parts of files that were changed around the page cache, until the kernel has dropped its pages of them.
///
/// Dropping a page that is dirty through a mapping writes it back whole. Leaving these bytes out of that keeps it
/// from undoing the change, and no request's data has to be kept while the kernel takes its time.
final class OvertakenBytes: @unchecked Sendable {
    private let willWait: @Sendable () -> Void
    private let monitor = Monitor()
    private var ranges: [NodeID: [Range<Int>]] = [:]
    private var changing: Set<NodeID> = []

    init(willWait: @escaping @Sendable () -> Void) { self.willWait = willWait }

    /// Runs one change of a file's data at a time, so that none comes between another and its note here.
    func inTurn<Value>(at node: NodeID, _ change: () throws(VolumeError) -> Value) throws(VolumeError) -> Value {
        monitor.withLock {
            while !changing.insert(node).inserted {
                willWait()
                monitor.wait()
            }
        }
        defer {
            monitor.withLock {
                changing.remove(node)
                monitor.wakeAll()
            }
        }
        return try change()
    }

    func add(_ range: Range<Int>, of node: NodeID) { monitor.withLock { ranges[node, default: []].append(range) } }

    func remove(_ range: Range<Int>, of node: NodeID) {
        monitor.withLock {
            if let index = ranges[node]?.firstIndex(of: range) { ranges[node]?.remove(at: index) }
            if ranges[node]?.isEmpty == true { ranges[node] = nil }
        }
    }

    /// What is left of `range` without the overtaken bytes.
    func remainder(of range: Range<Int>, in node: NodeID) -> [Range<Int>] {
        monitor.withLock { ranges[node] ?? [] }.reduce([range]) { parts, overtaken in
            parts.flatMap {
                [(0..<overtaken.lowerBound).clamped(to: $0), (overtaken.upperBound..<Int.max).clamped(to: $0)]
            }
            .filter { !$0.isEmpty }
        }
    }
}
