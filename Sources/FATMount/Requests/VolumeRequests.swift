import CFATFuse
import FATEngine
import FATFormat
import FATSupport
import Glibc

/// `statfs`, `bmap` and the ioctls.
struct VolumeRequests {
    /// The ioctls of the kernel's own FAT drivers, and those for trimming and labels.
    private enum Control: UInt32 {
        case getAttributes = 0x8004_7210
        case setAttributes = 0x4004_7211
        case getSerial = 0x8004_7213
        case trim = 0xC018_5879
        case getLabel = 0x8100_9431
        case setLabel = 0x4100_9432
    }

    private static let labelRoom = 256
    /// The kernel takes this block for a hole.
    private static let nowhere = 0

    let volume: LiveVolume
    let view: KernelView
    let durability: Durability
    let loop: RequestLoop
    let broker: Broker
    /// Within the device that is mounted.
    let volumeStart: Int

    func describeVolume(_ request: Request) throws(VolumeError) {
        var space = statvfs()
        space.f_bsize = UInt(volume.layout.clusterSize)
        space.f_frsize = space.f_bsize
        space.f_blocks = UInt(volume.layout.clusterCount)
        space.f_bfree = UInt(try volume.freeClusterCount())
        space.f_bavail = space.f_bfree
        // In bytes, of which a UTF-16 unit takes up to three.
        space.f_namemax = UInt(3 * FileName.longest)
        fuse_reply_statfs(request.pointer, &space)
    }

    /// Says where on the device a file's blocks lie, as `filefrag` asks. Only a fuseblk mount is asked, and only by root.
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

    /// The kernel checks no permissions for these.
    func control(_ request: Request, _ inode: fuse_ino_t, command: UInt32, input: UnsafeRawBufferPointer)
        throws(VolumeError)
    {
        func reply(_ value: some BitwiseCopyable) {
            withUnsafeBytes(of: value) { _ = fuse_reply_ioctl(request.pointer, 0, $0.baseAddress, $0.count) }
        }
        let node = view.node(inode)
        switch Control(rawValue: command) {
        case .getAttributes:
            reply(UInt32(try volume.status(of: node).attributes.rawValue))
        case .getSerial:
            reply(volume.layout.serial ?? 0)
        case .setAttributes where input.count >= 4:
            try requireRightToChange(request)
            let bits = UInt16(truncatingIfNeeded: input.loadUnaligned(as: UInt32.self))
            guard node != .root || FileAttributes(rawValue: bits).isDisjoint(with: .settable) else {
                throw VolumeError(EINVAL)
            }
            try volume.update(node, with: FileUpdate(attributes: FileAttributes(rawValue: bits)))
            view.cache.dropAttributes(of: node)
            try durability.finishChange()
            fuse_reply_ioctl(request.pointer, 0, nil, 0)
        case .trim where input.count >= 24:
            try requireRightToChange(request)
            let (start, length, minimum) = input.loadUnaligned(as: (UInt64, UInt64, UInt64).self)
            guard start < volume.layout.heap.upperBound, length >= volume.layout.clusterSize else {
                throw VolumeError(EINVAL)
            }
            let first = Int(clamping: start)
            let range = Range(start: first, count: min(Int(clamping: length), .max - first))
            reply((start, UInt64(try volume.trim(range, minimum: Int(clamping: minimum))), minimum))
        case .getLabel:
            let text = Array((try volume.label() ?? "").utf8)
            fuse_reply_ioctl(request.pointer, 0, text + [UInt8](zeros: Self.labelRoom - text.count), Self.labelRoom)
        case .setLabel:
            try requireRightToChange(request)
            guard let label = String(validating: input.prefix { $0 != 0 }, as: UTF8.self) else {
                throw VolumeError(EINVAL)
            }
            try volume.setLabel(label)
            try durability.finishChange()
            fuse_reply_ioctl(request.pointer, 0, nil, 0)
        default:
            throw VolumeError(ENOTTY)
        }
    }

    /// The kernel passes an ioctl on even after a remount has made the mount read-only.
    private func requireRightToChange(_ request: Request) throws(VolumeError) {
        guard request.user == 0 || request.user == view.permissions.user else { throw VolumeError(EPERM) }
        loop.willWait()
        if broker.isReadOnly { throw VolumeError(EROFS) }
    }
}
