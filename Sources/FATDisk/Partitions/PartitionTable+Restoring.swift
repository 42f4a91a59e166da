import FATSupport

extension PartitionTable {
    /// A way to give a disk its lost table back. It keeps the boot code, and counts only from its last write.
    package enum Restoration: Sendable {
        /// The GPT is there, or its backup, and sector 0 no longer leads to it.
        case gpt
        /// The MBR lacks only its signature, as after `wipefs`.
        case signature
        /// Nothing is left, and a new MBR lists these.
        case mbr([Partition], sectorSize: Int)

        package func write(to device: any BlockDevice) throws(VolumeError) {
            typealias MBR = MasterBootRecord
            var sector = (try? device.bytes(in: 0..<device.sectorSize)) ?? [UInt8](zeros: device.sectorSize)
            switch self {
            case .gpt:
                let unit = try GUIDPartitionTable.restorePrimary(on: device)
                let new = MBR.protectiveSector(size: 512, sectorCount: device.size / unit)
                sector.put(new[MBR.entriesOffset...], at: MBR.entriesOffset)
            case .signature:
                sector.put(MBR.signature, at: MBR.signatureOffset)
            case .mbr(let partitions, let unit):
                let entries: [(UInt8, Range<Int>)] = partitions.compactMap {
                    guard case .mbr(let code) = $0.type else { return nil }
                    return (code, $0.range.lowerBound / unit..<$0.range.upperBound / unit)
                }
                // Linux and Windows know a disk by this number.
                let old = sector[at: MBR.diskIDOffset, as: UInt32.self]
                let new = MBR.sector(
                    size: 512, diskID: [0, .max].contains(old) ? .random(in: 1..<UInt32.max) : old, entries: entries)
                sector.put(new[MBR.diskIDOffset...], at: MBR.diskIDOffset)
            }
            try device.write(sector, at: 0)
            try device.flush()
        }
    }

    /// Where in sector 0 a table lists its partitions.
    package static let entriesRange = MasterBootRecord.entriesOffset..<MasterBootRecord.signatureOffset
}

extension BlockDevice {
    /// Whether it is all zeros there, or all ones as new flash is.
    package func isBlank(_ range: Range<Int>) throws(VolumeError) -> Bool {
        let found = try range.isEmpty ? [] : bytes(in: range)
        return [0, 0xFF].contains { found == [UInt8](repeating: $0, count: found.count) }
    }
}
