import Glibc
import Storage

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
    /// Copies a file or a tree to `newPath` in `destination`, with its times and attributes. It returns once all is durable.
    ///
    /// A folder is merged into one that exists. Unless `replacing` is set, a file that exists fails the copy before
    /// it starts. A copy that fails or is cancelled leaves the files that were finished, and no part of another.
    public func copy(
        _ path: String, to newPath: String, in destination: some FileSystem, replacing: Bool = false,
        progress: @Sendable (CopyProgress) -> Void = { _ in }
    ) async throws(VolumeError) {
        let plan = try await CopyPlan(path, in: self, to: newPath, in: destination, replacing: replacing)
        try plan.problems.requireNone()
        let (steps, total, target) = (plan.steps, plan.totalBytes, try Path(newPath))
        var copied = 0
        for step in steps {
            try requireNotCancelled()
            if step.item.kind == .file {
                try await copyFile(step, to: destination) { count in
                    copied += count
                    progress(CopyProgress(path: "\(step.source)", copiedBytes: copied, totalBytes: max(total, copied)))
                }
            } else if !step.exists {
                try await destination.createFolder("\(step.target)")
            }
        }
        // Only now, as filling a folder changes its time. The root of a volume has none.
        for step in steps where step.item.kind == .folder && !step.source.names.isEmpty && !step.target.names.isEmpty {
            try await destination.stamp(step)
        }
        for path in steps.map(\.target) + [target.parent] { try await destination.sync("\(path)") }
    }

    private func copyFile(_ step: CopyPlan.Step, to destination: some FileSystem, didCopy: (Int) -> Void)
        async throws(VolumeError)
    {
        let reader = try await FileReader("\(step.source)", in: self)
        try await running { () throws(VolumeError) in
            // A name that has appeared since the plan is another file of this copy, in another letter case.
            try await destination.publish(step.target, replacing: step.exists) { file throws(VolumeError) in
                var offset = 0
                didCopy(0)
                for try await chunk in reader.chunks() {
                    try await file.write(chunk, at: offset)
                    offset += chunk.count
                    didCopy(chunk.count)
                }
            }
        } then: { () throws(VolumeError) in
            try await reader.close()
        }
        try await destination.stamp(step)
    }

    private func stamp(_ step: CopyPlan.Step) async throws(VolumeError) {
        let attributes = step.item.attributes.union(step.item.kind == .file ? .archive : [])
        do {
            try await update("\(step.target)", attributes: attributes, modified: step.item.modified)
        } catch {
            // A mount that belongs to another user may let us write files, but not set their times.
            guard error.errno == EPERM else { throw error }
        }
    }
}
