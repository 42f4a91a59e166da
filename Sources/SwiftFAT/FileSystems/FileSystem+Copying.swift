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
        var steps: [CopyStep] = []
        let (source, target) = (try Path(path), try Path(newPath))
        try await plan(info(at: path), from: source, to: target, in: destination, mayExist: true, into: &steps)
        if !replacing, let step = steps.first(where: { $0.exists && $0.item.kind == .file }) {
            throw VolumeError(EEXIST).about("\(step.target)".printable)
        }

        try await destination.requireDistinct(steps.filter { $0.exists && $0.item.kind == .file }.map(\.target))

        let total = steps.reduce(0) { $0 + $1.item.size }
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

    private func plan(
        _ item: FileInfo, from source: Path, to target: Path, in destination: some FileSystem, mayExist: Bool,
        into steps: inout [CopyStep]
    ) async throws(VolumeError) {
        try requireNotCancelled()
        guard item.kind != .other else {
            throw VolumeError(EPERM, "only files and folders can be copied").about("\(source)".printable)
        }
        let old = mayExist ? try await destination.existing(target) : nil
        if let old, old.kind != item.kind {
            throw VolumeError(old.kind == .folder ? EISDIR : EEXIST).about("\(target)".printable)
        }
        steps.append(CopyStep(item: item, source: source, target: target, exists: old != nil))
        guard item.kind == .folder else { return }
        for child in try await list("\(source)") {
            try await plan(
                child, from: source.appending(child.name), to: target.appending(child.name), in: destination,
                mayExist: old != nil, into: &steps)
        }
    }

    /// Two names that differ only in letter case may both lead to one file, and the second copy would replace the first.
    private func requireDistinct(_ paths: [Path]) async throws(VolumeError) {
        for namesakes in Dictionary(grouping: paths, by: { "\($0)".uppercased() }).values where namesakes.count > 1 {
            var files: Set<[UInt8]> = []
            for path in namesakes {
                // The stored spelling, as far as the listings tell it.
                var stored = try Path("/")
                for name in path.names {
                    let names = try await list("\(stored)").map(\.name)
                    let exact = names.first { $0.utf8.elementsEqual(name.utf8) }
                    stored = stored.appending(exact ?? names.first { $0.uppercased() == name.uppercased() } ?? name)
                }
                guard files.insert(Array("\(stored)".utf8)).inserted else {
                    throw VolumeError(EEXIST).about("\(path)".printable)
                }
            }
        }
    }

    private func copyFile(_ step: CopyStep, to destination: some FileSystem, didCopy: (Int) -> Void)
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

    private func stamp(_ step: CopyStep) async throws(VolumeError) {
        let attributes = step.item.attributes.union(step.item.kind == .file ? .archive : [])
        do {
            try await update("\(step.target)", attributes: attributes, modified: step.item.modified)
        } catch {
            // A mount that belongs to another user may let us write files, but not set their times.
            guard error.errno == EPERM else { throw error }
        }
    }
}

private struct CopyStep {
    let item: FileInfo
    let source: Path
    let target: Path
    let exists: Bool
}
