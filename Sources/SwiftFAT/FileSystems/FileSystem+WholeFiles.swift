import Glibc

extension FileSystem {
    /// The whole of a file. If memory cannot hold it, this fails with `ENOMEM`; a ``FileReader`` reads it in parts.
    public func read(_ path: String) async throws(VolumeError) -> [UInt8] {
        let reader = try await FileReader(path, in: self)
        return try await running { () throws(VolumeError) in
            try await reader.file.read(0..<reader.size)
        } then: { () throws(VolumeError) in
            try await reader.close()
        }
    }

    /// Makes or replaces a file, durably. Readers, and a power cut, find the old file or the new one and never a part.
    public func write(_ bytes: [UInt8], to path: String) async throws(VolumeError) {
        let path = try Path(path)
        try await publish(path, replacing: true) { file throws(VolumeError) in
            try await file.write(bytes, at: 0)
        }
        try await sync(path.parent.description)
    }

    /// Makes a folder, and any that lead to it. Those that exist are left as they are.
    public func createFolders(_ path: String) async throws(VolumeError) {
        var folder = try Path("/")
        for name in try Path(path).names {
            folder = folder.appending(name)
            if try await existing(folder)?.kind == .folder { continue }
            do {
                try await createFolder(folder.description)
            } catch {
                guard error.errno == EEXIST, try await existing(folder)?.kind == .folder else { throw error }
            }
            try await sync(folder.parent.description)
        }
    }

    /// Removes a file, or a folder with all that is in it.
    public func removeTree(_ path: String) async throws(VolumeError) {
        do {
            return try await remove(path)
        } catch {
            guard error.errno == ENOTEMPTY else { throw error }
        }
        for item in try await list(path) {
            try requireNotCancelled()
            try await removeTree("\(path)/\(item.name)")
        }
        try await remove(path)
    }

    /// Nil if there is no such file or folder.
    func existing(_ path: Path) async throws(VolumeError) -> FileInfo? {
        do {
            return try await info(at: path.description)
        } catch {
            guard error.errno == ENOENT else { throw error }
            return nil
        }
    }

    /// Fills a file under a temporary name, and gives it its own only once it is whole.
    func publish(_ path: Path, replacing: Bool, fill: (any OpenFile) async throws(VolumeError) -> Void)
        async throws(VolumeError)
    {
        _ = try path.requireName()
        let draft = path.parent.appending(DraftName.make()).description
        let file: any OpenFile
        do { file = try await open(draft, for: .creating) } catch { throw error.about(draft, as: path) }
        do throws(VolumeError) {
            try await running { () throws(VolumeError) in
                if replacing { await (self as? HostFolder)?.copyMode(of: path.description, to: draft) }
                try await fill(file)
                // The name must not land before the data. A volume's commits see to that by themselves.
                if replacing || !(self is Volume) { try await file.sync() }
            } then: { () throws(VolumeError) in
                try await file.close()
            }
            try await move(draft, to: path.description, replacing: replacing)
        } catch {
            try? await remove(draft)
            throw error.about(draft, as: path)
        }
    }
}

extension VolumeError {
    /// The caller never heard of the draft, so an error about it names the file that it stands for.
    fileprivate func about(_ draft: String, as path: Path) -> Self {
        for subject in ["\(draft) to \(path)", draft].map({ "\($0.printable): " }) where context.hasPrefix(subject) {
            return Self(errno, String(context.dropFirst(subject.count)), remedy: remedy).about("\(path)".printable)
        }
        return self
    }
}
