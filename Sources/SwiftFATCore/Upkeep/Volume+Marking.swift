import FATDisk
import FATEngine
import FATFormat
import FATSupport
import FATUpkeep

extension Volume {
    /// Gives a volume that is not open another serial number. `0x12AB_34CD` is shown as `12AB-34CD`.
    ///
    /// A cut leaves the old number or the new one, and at worst a boot sector that a repair takes from its backup.
    public static func setSerial(_ serial: UInt32, on medium: some MediumConvertible) async throws(VolumeError) {
        try await medium.asMedium.perform { () throws(VolumeError) in
            let device = try MediumOpener(medium.asMedium, for: .write).finding().open()
            defer { device.release() }
            // What a cut has left is known by the old number, so that is mended first.
            let engine = try LiveVolume(device: device, options: Options().forEngine())
            try engine.close()
            if let obstacle = engine.readOnlyReason { throw obstacle }
            let record = try engine.layout.bootRecord(device.bootRecord(), withSerial: serial)
            for case let start? in [engine.layout.backupPlace?.lowerBound, 0] {
                try device.overwrite(record, at: start)
            }
        }
    }

    /// Marks the volume's partition in the MBR as the one that a BIOS boots, in place of any other, or takes that mark.
    public static func setBootFlag(_ isSet: Bool, on medium: some MediumConvertible) async throws(VolumeError) {
        try await medium.asMedium.perform { () throws(VolumeError) in
            let whole = try MediumOpener(medium.asMedium, for: .write)
            let part = try whole.finding().open()
            defer { part.release() }
            guard let listing = try PartitionListing(of: part, in: whole, table: PartitionTable.init(probing:)) else {
                throw VolumeError(
                    kind: .invalidArgument, "the boot flag is in a partition table, and none lists this volume")
            }
            try listing.change { disk throws(VolumeError) in
                try listing.table.setBootFlag(of: listing.partition, to: isSet, on: disk)
            }
        }
    }
}
