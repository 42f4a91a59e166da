import FATDisk
import FATFormat
import FATSupport

extension Layout {
    /// Reads the boot record, or its backup if the main one is bad. Throws `noVolume` if nothing there looks like one.
    package init(probing device: any BlockDevice) throws(VolumeError) {
        do {
            self = try Self(bootRecord: device.bootRecord(), deviceSize: device.size)
        } catch {
            guard let backup = Self(backupOn: device) else { throw error }
            self = backup
        }
    }

    package init?(backupOn device: any BlockDevice) {
        for offset in Self.backupOffsets {
            guard let record = try? device.bootRecord(at: offset), let backup = Self(backup: record, at: offset) else {
                continue
            }
            self = backup
            return
        }
        return nil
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
