import FATDisk
import FATFormat
import FATSupport

extension Layout {
    /// The layout that a ``BootInquest`` settles on.
    package init(probing device: any BlockDevice) throws(VolumeError) { self = try BootInquest(device).layout }

    package init?(backupOn device: any BlockDevice) {
        guard let backup = BootInquest(backupOn: device) else { return nil }
        self = backup.layout
    }
}

extension BlockDevice {
    package func bootRecord(at offset: Int = 0) throws(VolumeError) -> [UInt8] {
        guard size >= offset + Layout.atomicSize else { throw Layout.notFAT }
        let sector = try bytes(in: Range(start: offset, count: Layout.atomicSize))
        let count = Layout.bootRecordSize(startingWith: sector, deviceSize: size)
        return count == sector.count ? sector : try bytes(in: Range(start: offset, count: count))
    }
}
