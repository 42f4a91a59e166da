import CFATLinux
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// Files and folders of this machine. Links are followed, unless they are to be kept.
final class HostSource: Source {
    private static let itemLimit = 16_000_000

    private(set) var problems: [CopyProblem] = []
    private let keepsLinks: Bool
    private let image: FileIdentity?
    private let cancellation: Cancellation
    private let buffer = AlignedBuffer(count: ReadingStyle.pieceSize)
    private var ancestors: [FileIdentity?] = []
    private var itemCount = 0
    private let exclusions: Exclusions
    /// What the paths that are being listed start with, and their copies' do not.
    private var base = ""
    private var current: (folder: Manifest, descriptor: Descriptor?)?

    /// `image` is the file that is being written. It is left out, wherever it is met.
    init(keepingLinks: Bool, image: FileIdentity?, excluding exclusions: Exclusions, cancellation: Cancellation) {
        self.exclusions = exclusions
        (keepsLinks, self.image, self.cancellation) = (keepingLinks, image, cancellation)
    }

    // MARK: Listing

    /// One file or folder, or nil if it has a problem. As for cp, `link/` means where the link leads.
    func entry(at given: String) throws(VolumeError) -> Entry? {
        let path = given.withoutTrailingSlashes
        let manifest = Manifest(origin: path.pathBeforeName)
        base = manifest.origin
        try add(path.lastPathName, from: nil, to: manifest, keepingLink: keepsLinks && path == given)
        return manifest.entries.first
    }

    /// All that is in a folder, in natural order.
    func content(of path: String) throws(VolumeError) -> Manifest {
        base = path
        return try content(of: HostListing(path), at: path, status: SystemFiles.status(of: path))
    }

    private func content(of folder: HostListing, at path: String, status: stat?) throws(VolumeError) -> Manifest {
        let manifest = Manifest(origin: path)
        ancestors.append(status.map(FileIdentity.init))
        defer { ancestors.removeLast() }
        while let name = try folder.nextName() {
            try cancellation.check()
            itemCount += 1
            guard itemCount <= Self.itemLimit else {
                throw VolumeError(
                    E2BIG, "there are more than \(Self.itemLimit) files and folders", remedy: "Copy them in parts.")
            }
            if let text = String(validatingCString: name) {
                try add(text, from: folder.number, to: manifest, keepingLink: keepsLinks)
            } else if !isExcluded(path.appendingPathName(String(cString: name)), isFolder: false) {
                let error = VolumeError(EILSEQ, "the name is not UTF-8", remedy: "Rename it, for instance with convmv.")
                problems.append(CopyProblem(.badName, error, at: path.appendingPathName(String(cString: name))))
            }
        }
        manifest.sort()
        return manifest
    }

    private func add(_ name: String, from folder: Int32?, to manifest: Manifest, keepingLink: Bool) throws(VolumeError)
    {
        var path: String { manifest.origin.appendingPathName(name) }
        guard !isExcluded(path, isFolder: false) else { return }
        var (place, base) = (folder == nil ? path : name, folder ?? AT_FDCWD)
        var (found, handle) = (
            place.withCString { SystemFiles.status(of: $0, in: base, followingLink: !keepingLink) }, Descriptor?.none
        )
        defer { withExtendedLifetime(handle) {} }
        if found == nil, let porter = Porter.afterRefusal {
            handle = try? porter.fetch(.open, path, flags: linux_o_path | (keepingLink ? O_NOFOLLOW : 0))
            if let handle { (place, base, found) = ("", handle.number, try? handle.status()) }
        }
        let code = errno
        if found?.isFolder == true, isExcluded(path, isFolder: true) { return }
        do throws(VolumeError) {
            guard let status = found else { throw Self.absence(of: place, in: base, code: code) }
            guard status.isRegularFile || status.isFolder || status.isLink else {
                throw VolumeError(EPERM, "FAT cannot hold a pipe, a socket or a device")
            }
            if status.isRegularFile, status.st_mode & 0o444 != 0o444 { _ = try Self.open(place, in: base, or: path) }
            guard FileIdentity(status) != image else {
                if folder == nil { throw VolumeError(EINVAL, "an image cannot hold itself") } else { return }
            }
            guard !ancestors.contains(FileIdentity(status)) else {
                throw VolumeError(ELOOP, "the link leads to a folder that holds it").advising(.storeLinks)
            }
            guard ancestors.count < Path.depthLimit else { throw .tooDeep }
            // Its whole path may lead through a folder that only the porter can pass.
            var listing = status.isFolder ? try? HostListing(place, in: base) : nil
            if status.isFolder, listing == nil { listing = try HostListing(path) }
            // A mode gives no attribute: a boot loader must be able to change what came from a read-only store.
            manifest.add(
                name.utf8, size: status.st_size, modified: Timestamp(status.st_mtim),
                content: try listing.map { folder throws(VolumeError) in
                    try content(of: folder, at: path, status: status)
                },
                link: status.isLink ? try SymbolicLink(at: place, in: base) : nil)
        } catch {
            guard error.kind != .cancelled, error.errno != E2BIG else { throw error }
            problems.append(CopyProblem(error.errno == EPERM ? .specialFile : .unreadable, error, at: path))
        }
    }

    private func isExcluded(_ path: @autoclosure () -> String, isFolder: Bool) -> Bool {
        exclusions.has(path(), below: base, isFolder: isFolder, ignoringCase: false)
    }

    private static func absence(of name: String, in folder: Int32, code: Int32) -> VolumeError {
        guard code == ENOENT || code == ELOOP, SystemFiles.status(of: name, in: folder, followingLink: false) != nil
        else { return VolumeError(code) }
        return VolumeError(code, code == ELOOP ? "the link leads round in a circle" : "the link leads nowhere")
            .advising(.storeLinks)
    }

    /// A confined command's porter opens what only its caller may read, and what a link leads out to.
    private static func open(_ name: String, in folder: Int32, or path: @autoclosure () -> String) throws(VolumeError)
        -> Descriptor
    {
        do { return try Descriptor(name: name, in: folder, flags: O_RDONLY | O_NONBLOCK) } catch {
            guard let porter = Porter.current else { throw error }
            return try porter.fetch(.open, path(), flags: O_RDONLY | O_NONBLOCK)
        }
    }

    // MARK: Reading

    func isOne(_ file: Entry, _ other: Entry) -> Bool {
        let found = [file, other].map {
            (try? Descriptor(path: $0.sourcePath, flags: linux_o_path | O_NOFOLLOW).status()).map(FileIdentity.init)
        }
        return found[0] != nil && found[0] == found[1]
    }

    func read(_ entry: Entry, _ style: ReadingStyle, into consume: Filling.Consumer) throws(VolumeError) {
        if current?.folder !== entry.folder {
            let path = entry.folder.origin.appendingPathName(".")
            current = (entry.folder, try? Descriptor(path: path, flags: linux_o_path | O_DIRECTORY))
        }
        let folder = current?.descriptor?.number
        let file = try Self.open(
            folder == nil ? entry.sourcePath : entry.sourceName, in: folder ?? AT_FDCWD, or: entry.sourcePath)
        defer { withExtendedLifetime(file) {} }
        // Files in /proc and the like claim no size. One that is really empty has nothing that could change meanwhile.
        guard entry.size > 0 else {
            let count = pread(file.number, buffer.bytes.baseAddress, 1, 0)
            if count != 0 { _ = try Self.status(of: file, listedAs: entry) }
            guard count > 0 else { return }
            throw VolumeError(EINVAL, "it has more bytes than its size says", remedy: "Copy it with cp first.")
        }
        let before = try Self.status(of: file, listedAs: entry)
        if case .afresh = style { file.forgetCache() }
        var done = 0
        // The kernel copies once where we would twice, and on some file systems not at all. Where it declines or
        // fails, the ordinary way takes over, and tells whose fault it is.
        while case .straight(let image) = style,
            case let count = min(entry.size - done, 16 * mebibyte).roundedDown(to: mebibyte), count > 0,
            linux_copy_range(file.number, done, image.file.number, image.offset + done, count) == count
        {
            done += count
            try consume(UnsafeRawBufferPointer(start: nil, count: 0), done)
        }
        try (done..<entry.size).forEachPiece(of: buffer.bytes.count) { range throws(VolumeError) in
            let piece = buffer.bytes.part(from: 0, count: range.count)
            do throws(VolumeError) { try file.read(into: piece, at: range.lowerBound) } catch {
                _ = try Self.status(of: file, listedAs: entry)
                throw error
            }
            try consume(UnsafeRawBufferPointer(piece), range.lowerBound)
        }
        let after = try Self.status(of: file, listedAs: entry)
        // A writer may put the time back. Losing its name to a newer version leaves the file whole.
        guard Timestamp(after.st_ctim) == Timestamp(before.st_ctim) || after.st_nlink != before.st_nlink else {
            throw .changed
        }
    }

    /// One that differs from its listing may be in the middle of being saved.
    private static func status(of file: Descriptor, listedAs entry: Entry) throws(VolumeError) -> stat {
        let status = try file.status()
        guard status.st_size == entry.size, Timestamp(status.st_mtim) == entry.modified else { throw .changed }
        return status
    }
}
