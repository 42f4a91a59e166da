import FATSupport

/// Drafts that are whole, and wait for their names.
///
/// A name must not reach the disk before its file's bytes, and a flush for each small file would be slow. So many
/// share one. A copy that is killed loses at most a batch, and never has a part of a file under that file's name.
final class Batch {
    typealias Step = () throws(VolumeError) -> Void

    private static let (stepLimit, byteLimit) = (4096, 128 * mebibyte)
    /// Each keeps a descriptor open.
    private static let folderLimit = 128

    private let sink: any Sink
    /// Nil unless the steps read the drafts and this source again.
    private let verified: (any Source)?
    /// The sink needs no flush for that.
    private let keepsOrder: Bool
    private var steps: [(size: Int, folder: ObjectIdentifier, run: Step)] = []
    private var folders: Set<ObjectIdentifier> = []
    private var byteCount = 0

    init(for sink: any Sink, verifying source: (any Source)?) {
        (self.sink, verified, keepsOrder) = (sink, source, sink.commitNumbers != nil && source == nil)
    }

    var isEmpty: Bool { steps.isEmpty }

    /// `step` runs once all that has been written so far is durable.
    func add(_ size: Int, in folder: AnyObject, step: @escaping Step) throws(VolumeError) {
        guard !keepsOrder else { return try step() }
        steps.append((min(size, Self.byteLimit), ObjectIdentifier(folder), step))
        folders.insert(ObjectIdentifier(folder))
        byteCount += min(size, Self.byteLimit)
        guard steps.count < Self.stepLimit, folders.count < Self.folderLimit else { return try publish() }
        guard byteCount >= Self.byteLimit else { return }
        // A draft is not verified while it may be in the card's cache. The next ones push it out at no cost.
        var (count, later) = (steps.count, 0)
        while verified != nil, sink.rules != nil, count > 0, later < CardCache.size {
            (count, later) = (count - 1, later + steps[count - 1].size)
        }
        try publish(first: count)
    }

    /// Empties the batch, whatever happens.
    func publish() throws(VolumeError) { try publish(first: steps.count) }

    private func publish(first count: Int) throws(VolumeError) {
        guard count > 0, case let due = steps.prefix(count) else { return }
        steps.removeFirst(count)
        (folders, byteCount) = (Set(steps.map(\.folder)), steps.reduce(0) { $0 + $1.size })
        try verified == nil ? sink.flush() : sink.forgetData()
        try verified?.forgetData()
        for step in due { try step.run() }
    }

    /// Runs a whole copy, and makes durable what it has finished, even if it then failed.
    func run(_ copy: Step) throws(VolumeError) {
        let outcome = Result(catching: copy)
        let ending: [Step] = (verified == nil ? [] : [sink.displaceCardCache]) + [publish, sink.flush]
        for result in [outcome] + ending.map({ Result(catching: $0) }) { try result.get() }
    }
}
