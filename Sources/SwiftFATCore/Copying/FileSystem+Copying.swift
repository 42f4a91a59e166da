import FATSupport
import Glibc

/// How far a copy has come.
public struct CopyProgress: Hashable, Sendable {
    /// The source file that is being copied.
    public let path: String
    /// The bytes that have been copied, of all files so far.
    public let copiedBytes: Int
    /// The bytes of all files together.
    public let totalBytes: Int
    /// While a failing volume is searched for lost folders: how much of it has been, from 0 to 1.
    public internal(set) var searchedShare: Double?
}

extension FileSystem {
    /// Copies a file or a tree to `newPath` in `destination`, with its times and attributes, durably.
    ///
    /// A folder is merged into one that exists. Any ``CopyProblem`` fails the copy before it starts, with an error that
    /// lists them all, unless its reason is among `skipping`: those are left out, and returned. Names are checked for a
    /// ``Volume`` and for a mounted FAT or exFAT volume, and sizes for a ``Volume``. Free space is not checked.
    ///
    /// After a later failure, a cancellation or a power cut, each file is the old one or the whole new one.
    @discardableResult
    public func copy(
        _ path: String, to newPath: String, in destination: some FileSystem, replacing: Bool = false,
        skipping: Set<CopyProblem.Reason> = [], progress: @Sendable (CopyProgress) -> Void = { _ in }
    ) async throws(VolumeError) -> [CopyProblem] {
        let job = CopyJob(from: (self, path), to: (destination, newPath), replacing: replacing, skipping: skipping)
        return try await Relay.run(reportingTo: progress) { relay throws(VolumeError) in try job.run(through: relay) }
    }

    /// The problems that a copy would find before it starts. This changes nothing.
    public func checkCopy(_ path: String, to newPath: String, in destination: some FileSystem, replacing: Bool = false)
        async throws(VolumeError) -> [CopyProblem]
    {
        let job = CopyJob(from: (self, path), to: (destination, newPath), replacing: replacing, skipping: nil)
        return try await Relay.run(reportingTo: { _ in }, job: job.run)
    }
}

/// Gives the ``Copier`` its two ends. A volume is reached directly, which is faster and tells of its damage.
private struct CopyJob {
    let from: (files: any FileSystem, path: String)
    let to: (files: any FileSystem, path: String)
    let replacing: Bool
    /// Nil if it is only to look.
    let skipping: Set<CopyProblem.Reason>?

    @Sendable func run(through relay: Relay<CopyProgress>) throws(VolumeError) -> [CopyProblem] {
        let (source, top) = try list(through: relay)
        let target = try Path(to.path)
        guard target.names.last != nil || top == nil || top?.content != nil else {
            throw VolumeError(EISDIR).about("/")
        }
        let entries =
            target.names.isEmpty
            ? top?.content?.entries ?? [] : [top].compactMap(\.self).arriving(as: target.names.last)
        var toldBytes = 0
        let meter = Meter(relay.cancellation) { progress in
            let isDue = progress.copiedBytes - toldBytes >= mebibyte
            if isDue { toldBytes = progress.copiedBytes }
            relay.report(progress, now: isDue)
        }
        func copy(into sink: any Sink) throws(VolumeError) -> [CopyProblem] {
            let policy = CopyPolicy(existing: replacing ? .replace : .refuse, skipping: skipping ?? [])
            let copier = Copier(from: source, to: sink, policy, meter: meter)
            return try skipping == nil ? copier.check(entries) : copier.copy(entries)
        }
        guard let volume = to.files as? Volume else {
            return try copy(
                into: FileSystemSink(to.files, at: target.parent, listed: target.names.isEmpty, through: relay))
        }
        let sink = try volume.using(on: to.path) { _ throws(VolumeError) in
            try VolumeSink(volume, at: target.parent, tidying: true)
        }
        return try volume.using { _ throws(VolumeError) in try copy(into: sink) }
    }

    private func list(through relay: Relay<CopyProgress>) throws(VolumeError) -> (any Source, Entry?) {
        let path = try Path(from.path)
        guard let volume = from.files as? Volume else {
            let source = FileSystemSource(from.files, through: relay)
            return (source, try source.entry(at: path))
        }
        let source = VolumeSource(volume, keepingLinks: false, cancellation: relay.cancellation)
        return try volume.using(on: from.path) { walk throws(VolumeError) in
            _ = try walk.entry(at: path)
            return (source, try source.entry(at: "\(path)"))
        }
    }
}
