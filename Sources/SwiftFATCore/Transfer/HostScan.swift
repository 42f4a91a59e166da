import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// Lists trees of this machine for a volume, and collects what FAT cannot hold. It changes nothing.
///
/// Links are followed, unless the volume stores them.
struct HostScan {
    private static let itemLimit = 16_000_000

    private(set) var problems: [VolumeError] = []
    private let rules: FileRules
    private let image: FileIdentity?
    private let cancellation: Cancellation
    private var ancestors: [FileIdentity] = []
    private var itemCount = 0

    /// `image` is the file that is being written. It is left out, wherever it is met.
    init(rules: FileRules, image: FileIdentity?, cancellation: Cancellation) {
        (self.rules, self.image, self.cancellation) = (rules, image, cancellation)
    }

    /// All that is in a folder, in natural order.
    mutating func content(of path: String) throws(VolumeError) -> Manifest {
        let manifest = Manifest(origin: path, mapping: rules.mapping)
        let folder = try HostListing(path)
        ancestors.append(try FileIdentity(folder.status()))
        defer { ancestors.removeLast() }
        while let name = try folder.nextName() {
            try cancellation.check()
            itemCount += 1
            guard itemCount <= Self.itemLimit else {
                throw VolumeError(
                    E2BIG, "there are more than \(Self.itemLimit) files and folders", remedy: "Copy them in parts.")
            }
            if let text = String(validatingCString: name) {
                try add(text, from: folder.number, to: manifest)
            } else {
                let error = VolumeError(EILSEQ, "the name is not UTF-8", remedy: "Rename it, for instance with convmv.")
                problems.append(error.about(manifest.path(named: String(cString: name)).printable))
            }
        }
        manifest.sort()
        noteCollisions(in: manifest)
        return manifest
    }

    /// A manifest of one file or folder, whose own name need not suit the volume. Nil if it has a problem.
    mutating func single(_ path: String, following: Bool) throws(VolumeError) -> Manifest? {
        let manifest = Manifest(origin: path.pathBeforeName, mapping: rules.mapping)
        try add(path.lastPathName, from: nil, to: manifest, following: following)
        return manifest.items.isEmpty ? nil : manifest
    }

    mutating func note(_ problem: VolumeError) { problems.append(problem) }

    func requireNoProblems() throws(VolumeError) {
        let sorted = problems.sorted { $0.context < $1.context }
        if let first = sorted.first { throw first.listing(sorted) }
    }

    private mutating func add(_ name: String, from folder: Int32?, to manifest: Manifest, following: Bool = false)
        throws(VolumeError)
    {
        var path: String { manifest.path(named: name) }
        do throws(VolumeError) {
            if rules.storesLinks, !following,
                let (link, modified) = try Self.link(at: folder == nil ? path : name, in: folder ?? AT_FDCWD)
            {
                if folder != nil { try rules.validate(FileName(name)) }
                return manifest.add(name, link: link, modified: modified)
            }
            var isKept = true
            let status = try Self.status(of: folder == nil ? path : name, in: folder ?? AT_FDCWD)
            guard FileIdentity(status) != image else {
                if folder == nil { throw VolumeError(EINVAL, "an image cannot hold itself") } else { return }
            }
            // What is in a badly named folder is still looked at, so that one run lists all.
            if folder != nil,
                case .failure(let error) = Result(catching: { () throws(VolumeError) in
                    try rules.validate(FileName(name))
                })
            {
                guard status.isFolder else { throw error }
                problems.append(error.about(path.printable))
                isKept = false
            }
            guard !ancestors.contains(FileIdentity(status)) else {
                throw VolumeError(ELOOP, "the link leads to a folder that holds it").advising(.storeLinks)
            }
            guard ancestors.count < Path.depthLimit else {
                throw VolumeError(ELOOP, "the folders are nested too deeply")
            }
            let size = status.isFolder ? 0 : status.st_size
            guard size <= rules.largestFile else { throw .tooLargeForFAT }
            let content = status.isFolder ? try content(of: path) : nil
            if isKept { manifest.add(name, size: size, modified: Timestamp(status.st_mtim), content: content) }
        } catch {
            guard error.kind != .cancelled, error.errno != E2BIG else { throw error }
            problems.append(error.withoutSubject.about(path.printable))
        }
    }

    /// Nil for anything but a link.
    private static func link(at name: String, in folder: Int32) throws(VolumeError) -> (SymbolicLink, Timestamp)? {
        var status = stat()
        guard fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0, status.st_mode & S_IFMT == S_IFLNK else {
            return nil
        }
        return (try SymbolicLink(at: name, in: folder), Timestamp(status.st_mtim))
    }

    /// Of a file or folder that can be read.
    private static func status(of name: String, in folder: Int32) throws(VolumeError) -> stat {
        var status = stat()
        guard fstatat(folder, name, &status, 0) == 0 else {
            let code = errno
            guard code == ENOENT || code == ELOOP, fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 else {
                throw VolumeError(code)
            }
            throw VolumeError(code, code == ELOOP ? "the link leads round in a circle" : "the link leads nowhere")
                .advising(.storeLinks)
        }
        guard status.isRegularFile || status.isFolder else {
            throw VolumeError(EPERM, "FAT cannot hold a pipe, a socket or a device")
        }
        guard status.st_mode & 0o444 == 0o444 || faccessat(folder, name, R_OK, AT_EACCESS) == 0 else {
            throw VolumeError(errno)
        }
        return status
    }

    private mutating func noteCollisions(in manifest: Manifest) {
        func key(of index: Int) -> FileName { rules.key(of: manifest.storedName(of: manifest.items[index])) }
        // Hashes, since the names of a large folder would take much memory.
        let hashes: [(hash: Int, index: Int)] = manifest.items.indices.map { (hash: key(of: $0).hashValue, index: $0) }
            .sorted { $0 < $1 }
        for (one, other) in zip(hashes, hashes.dropFirst())
        where one.hash == other.hash && key(of: one.index) == key(of: other.index) {
            let rival = manifest.name(of: manifest.items[one.index])
            let item = manifest.items[other.index]
            problems.append(VolumeError.collision(with: rival).about(manifest.path(of: item).printable))
        }
    }
}

extension VolumeError {
    static func collision(with rival: String) -> Self {
        Self(EEXIST, "FAT takes this name for \(rival.printable)", remedy: "Rename one of them.")
    }
}
