import FATSupport

/// A file that has been written under a temporary name, and gets its own only now that it is whole.
struct Draft {
    let path: String
    private let target: Path
    private let replaces: Bool
    private let fileSystem: any FileSystem

    /// Leaves nothing behind if it fails.
    init(
        for target: Path, in fileSystem: any FileSystem, replacing: Bool,
        fill: (any OpenFile) async throws(VolumeError) -> Void
    ) async throws(VolumeError) {
        _ = try target.requireName()
        path = "\(target.parent.appending(DraftName.make()))"
        (self.target, self.fileSystem, replaces) = (target, fileSystem, replacing)
        do throws(VolumeError) {
            let file = try await fileSystem.open(path, for: .creating)
            try await running { [path] () throws(VolumeError) in
                if replacing { await (fileSystem as? HostFolder)?.copyMode(of: "\(target)", to: path) }
                try await fill(file)
            } then: { () throws(VolumeError) in
                try await file.close()
            }
        } catch {
            throw await discard(after: error)
        }
    }

    /// The name must not land before the data. For a new name, a volume's commits see to that by themselves.
    var needsSync: Bool { replaces || !(fileSystem is Volume) }

    /// Gives the file its name, or removes it. Where it ``needsSync``, the caller has seen to that.
    func publish() async throws(VolumeError) {
        do { try await fileSystem.move(path, to: "\(target)", replacing: replaces) } catch {
            throw await discard(after: error)
        }
    }

    /// Removes the file. The caller never heard of it, so the error comes back naming the file that it stands for.
    @discardableResult
    func discard(after error: VolumeError) async -> VolumeError {
        try? await fileSystem.remove(path)
        let namesDraft = ["\(path) to \(target)", path].contains { $0.printable == error.subject }
        return namesDraft ? error.withoutSubject.about("\(target)".printable) : error
    }
}
