import CFATLinux
import FATDisk
import FATLink
import FATSupport
import Glibc

/// A medium on a command line, and the other paths that come with it.
struct NamedMedium {
    let use: Reach.Use
    let isLink: Bool
    private let given: String
    /// These are nil if it was not there at the start. The command may have put something else in its place since.
    private let (resolved, status): (String?, stat?)

    init(_ source: String, _ use: Reach.Use) {
        let link = LinkPort.path(in: source)
        (given, isLink, self.use) = (link ?? source, link != nil, use)
        (resolved, status) = (SystemFiles.realPath(of: given), SystemFiles.status(of: given))
    }

    /// A command that makes an image can make nothing else.
    private var realPath: String? { resolved ?? (use == .creating ? SystemFiles.realPath(of: given) : nil) }

    private func isItself(_ path: String) -> Bool { path == given || path == realPath }

    /// Nil unless the path is the medium, one of its partitions, or the disk whose table is to change.
    func use(of path: String) -> Reach.Use? {
        if isItself(path) { return use }
        guard let node = BlockNode(status) else { return nil }
        let others = node.partitions + (use >= .relisting ? [node.disk].compactMap(\.self) : [])
        return others.contains { $0.path == path } ? min(use, .writing) : nil
    }

    /// Whether the path is another way to its bytes, on which others may have their claims.
    func leadsTo(_ path: String) -> Bool {
        realPath.map { Claim.otherPaths(to: $0, node: BlockNode(status)).contains(path) } == true
    }

    func open(_ path: String, _ flags: Int32) throws(VolumeError) -> Descriptor {
        let writes = flags & O_ACCMODE != O_RDONLY
        // Even to read over a serial port takes writing to it.
        guard !writes || use > .reading || isLink && status?.isCharacterDevice == true else { throw .refused }
        let file = try Descriptor(name: path, flags: flags)
        guard !isItself(path) || status != nil || use == .creating else { throw .refused }
        let found = try file.status()
        if isItself(path), let status, FileIdentity(status) != FileIdentity(found) { throw .refused }
        if writes { BlockNode(found)?.enableFlushes(asking: file) }
        return file
    }

    /// With both bits of the access mode, Linux gives a descriptor that shows locks, but can neither read nor write.
    static func openForLocks(_ path: String, _ flags: Int32) throws(VolumeError) -> Descriptor {
        let flags = flags & (O_EXCL | linux_o_path) | O_NOFOLLOW
        do { return try Descriptor(name: path, flags: flags | O_ACCMODE) } catch {
            // That takes the right to write, which an ordinary user may lack.
            guard error.errno == EACCES, geteuid() != 0 else { throw error }
            return try Descriptor(name: path, flags: flags)
        }
    }
}
