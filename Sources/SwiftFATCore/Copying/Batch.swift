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
    /// The sink needs no flush for that.
    private let keepsOrder: Bool
    private var steps: [Step] = []
    private var folders: Set<ObjectIdentifier> = []
    private var byteCount = 0

    init(for sink: any Sink) { (self.sink, keepsOrder) = (sink, sink.commitNumbers != nil) }

    var isEmpty: Bool { steps.isEmpty }

    /// `step` runs once all that has been written so far is durable.
    func add(_ size: Int, in folder: AnyObject, step: @escaping Step) throws(VolumeError) {
        guard !keepsOrder else { return try step() }
        steps.append(step)
        folders.insert(ObjectIdentifier(folder))
        byteCount += min(size, Self.byteLimit)
        if steps.count >= Self.stepLimit || byteCount >= Self.byteLimit || folders.count >= Self.folderLimit {
            try publish()
        }
    }

    /// Empties the batch, whatever happens.
    func publish() throws(VolumeError) {
        defer { (steps, folders, byteCount) = ([], [], 0) }
        if !steps.isEmpty { try sink.flush() }
        for step in steps { try step() }
    }

    /// Runs a whole copy, and makes durable what it has finished, even if it then failed.
    func run(_ copy: Step) throws(VolumeError) {
        let outcome = Result(catching: copy)
        let ending = [Result(catching: publish), Result(catching: sink.flush)]
        for result in [outcome] + ending { try result.get() }
    }
}
