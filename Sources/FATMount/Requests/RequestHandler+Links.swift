import CFATFuse
import FATEngine
import FATFormat
import FATSupport
import Glibc

// Requests about symbolic links.
extension RequestHandler {
    func makeLink(_ request: Request, _ name: FileName?, in parent: fuse_ino_t, to target: UnsafePointer<CChar>?)
        throws(VolumeError)
    {
        guard let name, let target else { throw VolumeError(volume.storesLinks ? EINVAL : EPERM) }
        let bytes = [UInt8](UnsafeRawBufferPointer(start: target, count: strlen(target)))
        let entry = try volume.createLink(name, in: spellings.node(parent), to: bytes)
        let place = Place(parent: parent, name: name)
        noteArrival(of: entry, at: place, by: request, isCopy: true)
        didChangeAttributes(of: parent)
        try reply(request, withNew: entry, at: place)
    }

    /// The kernel is not asked to cache targets: this is the only request that a walk through a stale link sends.
    func readLink(_ request: Request, _ inode: fuse_ino_t) throws(VolumeError) {
        try requireFreshName(of: inode, for: request, to: .follow, isByName: true)
        let target = try volume.readLink(spellings.node(inode)).target
        fuse_reply_readlink(request.pointer, target.map(CChar.init(truncatingIfNeeded:)) + [0])
    }
}
