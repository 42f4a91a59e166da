import FATSupport

/// One stretch of a disk, numbered as Linux numbers it.
package struct Partition: Equatable, Sendable {
    package let number: Int
    /// In bytes. On a disk that has been cut short, it may reach past the end.
    package let range: Range<Int>
    package let type: PartitionType
    /// The byte of the disk at which the type was found.
    let typeOffset: Int

    package init(number: Int, range: Range<Int>, type: PartitionType, typeOffset: Int = 0) {
        (self.number, self.range, self.type, self.typeOffset) = (number, range, type, typeOffset)
    }
}

/// A disk's partitions, without the extended ones that only contain others.
package struct PartitionTable: Sendable {
    package enum Scheme: String, Sendable {
        case mbr = "MBR"
        case gpt = "GPT"

        package static func mbrReaches(_ size: Int, sectorSize: Int) -> Bool { size / sectorSize <= 1 << 32 }

        /// What the table takes at the end of the disk: a GPT's header and its array.
        package func backupSize(sectorSize: Int) -> Int {
            self == .gpt ? sectorSize + GUIDPartitionTable.arraySize : 0
        }
    }

    /// Linux gives a disk no more partitions than this.
    static let largestNumber = 255

    package let scheme: Scheme
    package let partitions: [Partition]
    /// What the MBR of a GPT disk lists too, for firmware that reads only that.
    package private(set) var hybrids: [Partition] = []
    /// The unit in which it counts.
    package let sectorSize: Int
    /// The bytes that the table itself takes.
    package let ownRanges: [Range<Int>]

    /// Nil if the device has no table. An MBR with no entries counts as none, since any boot sector looks like one.
    ///
    /// - Parameters:
    ///   - sector: The first 512 bytes of the device, if they have been read already.
    ///   - sectorSize: The unit in which an MBR counts, if it is not the device's sector.
    package init?(on device: any BlockDevice, startingWith sector: [UInt8]? = nil, sectorSize: Int? = nil)
        throws(VolumeError)
    {
        guard device.size >= 512 else { return nil }
        let first = if let sector { sector } else { try device.bytes(in: 0..<512) }
        guard let entries = MasterBootRecord.primaryEntries(in: first) else { return nil }
        if entries.contains(where: \.protectsGPT) {
            let copy = try GUIDPartitionTable.soundCopy(on: device)
            (scheme, partitions, self.sectorSize) = (.gpt, copy.partitions, copy.unit)
            ownRanges = copy.ownRanges
            hybrids = zip(1..., entries).filter { $1.holdsData && $1.type != 0 && !$1.protectsGPT }
                .map { $1.partition(numbered: $0, unit: copy.unit) }
        } else {
            (scheme, self.sectorSize) = (.mbr, sectorSize ?? device.sectorSize)
            (partitions, ownRanges) = try MasterBootRecord.partitions(entries, on: device, unit: self.sectorSize)
        }
    }
}
