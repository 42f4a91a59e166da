import CFATFuse
import FATEngine
import FATSupport
import Glibc

/// Says where on the device a file's blocks lie, as `filefrag` asks. Only a fuseblk mount is asked, and only by root.
struct BlockMap {
    /// The kernel takes this answer for a hole.
    private static let nowhere = 0

    let volume: LiveVolume
    let view: KernelView
    /// Within the device that is mounted.
    let volumeStart: Int

    func locate(_ request: Request, _ inode: fuse_ino_t, block: UInt64, size: Int) throws(VolumeError) {
        // Clusters that are not whole blocks have no numbers to go by. After this error the kernel asks no more.
        guard size > 0, volume.layout.clusterSize % size == 0, (volumeStart + volume.layout.heapOffset) % size == 0
        else { throw VolumeError(ENOSYS) }
        let node = view.node(inode)
        // `swapon` asks with the file open for writing. The kernel would then write to these blocks behind our back,
        // even once the file had been removed under another spelling, and another had got its clusters.
        let isHidden = view.openFiles.hasWriter(node) || block > volume.layout.heapSize / size
        let place = isHidden ? nil : try volume.file(node).place(of: size, at: Int(block) * size)
        fuse_reply_bmap(request.pointer, UInt64(place.map { (volumeStart + $0) / size } ?? Self.nowhere))
    }
}
