import FATSupport

/// How far a copy has come.
public struct CopyProgress: Hashable, Sendable {
    /// The source file that is being copied.
    public let path: String
    /// The bytes that have been copied, of all files so far.
    public let copiedBytes: Int
    /// The bytes of all files together.
    public let totalBytes: Int
}

extension FileSystem {
    /// Copies a file or a tree to `newPath` in `destination`, with its times and attributes, durably.
    ///
    /// A folder is merged into one that exists. Any ``CopyProblem`` fails the copy before it starts, with an error that
    /// lists them all. A copy that fails later or is cancelled leaves whole files, and no part of another.
    public func copy(
        _ path: String, to newPath: String, in destination: some FileSystem, replacing: Bool = false,
        progress: @Sendable (CopyProgress) -> Void = { _ in }
    ) async throws(VolumeError) {
        try await copy(path, to: newPath, in: destination, replacing: replacing, skipping: [], progress: progress)
    }

    /// Copies in the same way, but leaves out what has a problem of one of the sorts in `skipping`, and returns those.
    @discardableResult
    public func copy(
        _ path: String, to newPath: String, in destination: some FileSystem, replacing: Bool = false,
        skipping: Set<CopyProblem.Reason>, progress: @Sendable (CopyProgress) -> Void = { _ in }
    ) async throws(VolumeError) -> [CopyProblem] {
        let plan = try await CopyPlan(path, in: self, to: newPath, in: destination, replacing: replacing)
        try plan.problems.filter { !skipping.contains($0.reason) }.requireNone()
        let copier = Copier(plan, skipsUnreadable: skipping.contains(.unreadable))
        try await copier.run(progress: progress)
        return plan.problems + copier.skipped
    }

    /// The problems that a copy would find before it starts. This changes nothing.
    public func checkCopy(_ path: String, to newPath: String, in destination: some FileSystem, replacing: Bool = false)
        async throws(VolumeError) -> [CopyProblem]
    {
        try await CopyPlan(path, in: self, to: newPath, in: destination, replacing: replacing).problems
    }
}
