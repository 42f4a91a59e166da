import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// The partitions of a disk that has lost its table, as its volumes and the remains of the table show them.
package struct LostTable: Sendable {
    private struct Find {
        let range: Range<Int>
        let layout: Layout
        /// Its boot sector names this very place.
        let statesStart: Bool

        /// An image that is a file on another volume can lie anywhere.
        var isLikely: Bool { statesStart || usualStarts.contains(range.lowerBound) }
    }

    /// Where DOS, partition editors and the SD standard start the first partition.
    private static let usualStarts = [63 * 512] + (0...7).map { mebibyte << $0 }
    /// Cards of up to 2 GiB start theirs at any sector of this stretch, so as to align its data.
    private static let closeRange = 256 * kibibyte

    /// How far past the last volume other partitions are looked for. It takes a small read for each mebibyte.
    private static let reach = gibibyte

    package let partitions: [Partition]
    /// Why the table must not be written, as a sentence.
    package private(set) var obstacle: String?
    /// Writing it fills only what is blank.
    package private(set) var overwritesNothing = true
    /// What follows the last partition of a new MBR.
    private var unlistedSize = 0
    private let restoration: PartitionTable.Restoration

    /// Nil unless volumes lie on a device that has no table and is no volume itself.
    ///
    /// A boot sector can outlive its volume, so this throws if those that it finds contradict each other.
    package init?(on device: any BlockDevice) throws(VolumeError) {
        guard device.size > Layout.atomicSize, (try? PartitionTable(on: device)) == nil,
            (try? device.bytes(in: 0..<Layout.atomicSize)).flatMap(DeviceContent.init(firstSector:)) == nil
        else { return nil }
        let content = (try? DeviceContent(of: device)) ?? .unknown
        if case .foreign = content { return nil }
        var finds = Self.firstFinds(on: device)
        let starts = (content == .unknown ? finds.prefix(1).map(\.range.lowerBound) : [0])
        let end = content == .unknown ? finds.first?.range.upperBound ?? 0 : device.size
        let rivals = finds.filter { $0.isLikely && $0.range.lowerBound < end }.map(\.range.lowerBound).filter {
            !starts.contains($0)
        }
        guard rivals.isEmpty else {
            let list = (starts + rivals).map(String.init).joined(separator: " and ")
            throw VolumeError(
                kind: .invalidArgument,
                "its first sector is lost, and of the volumes at offsets \(list) only one can be in use"
            ).advising(.chooseOffset)
        }
        guard content == .unknown else { return nil }

        finds = Array(finds.prefix(1))
        while finds.count <= 4, let next = finds.last.flatMap({ Self.find(after: $0.range.upperBound, on: device) }) {
            finds.append(next)
        }
        for restoration in [PartitionTable.Restoration.gpt, .signature] {
            guard let listed = Self.partitions(after: restoration, on: device, agreeingWith: finds) else { continue }
            (partitions, self.restoration) = (listed, restoration)
            if case .gpt = restoration {
                overwritesNothing = (try? device.isBlank(PartitionTable.entriesRange)) == true
            }
            return
        }
        guard let first = finds.first else { return nil }
        partitions = zip(1..., finds).map {
            Partition(number: $0, range: $1.range, type: .init(for: $1.layout, at: $1.range, in: .mbr, isForEFI: false))
        }
        let unit = max(first.statesStart ? first.layout.sectorSize : 0, device.sectorSize)
        restoration = .mbr(partitions, sectorSize: unit)
        overwritesNothing = (try? device.isBlank(PartitionTable.entriesRange)) == true
        unlistedSize = device.size - finds[finds.count - 1].range.upperBound
        obstacle = obstacle(toListing: finds, sectorSize: unit, on: device)
    }

    package var finding: String {
        "the partition table is lost, and the first partition starts at offset \(partitions[0].range.lowerBound)"
    }

    package var repair: String {
        let done = "put back a partition table with \(counted(partitions.count, "partition"))"
        guard unlistedSize > 2 * mebibyte else { return done }
        return "\(done), which leaves out the last \(String(byteCount: unlistedSize)) of the disk; if there was "
            + "another partition, a tool such as TestDisk may find it"
    }

    /// `device` is the whole disk. A cut leaves no table or the whole one.
    package func write(to device: any BlockDevice) throws(VolumeError) { try restoration.write(to: device) }

    private func obstacle(toListing finds: [Find], sectorSize: Int, on device: any BlockDevice) -> String? {
        let (first, end) = (finds[0], finds[finds.count - 1].range.upperBound)
        let isBare = (try? device.isBlank(Layout.atomicSize..<min(first.range.lowerBound, mebibyte))) == true
        guard first.isLikely && isBare || first.statesStart && overwritesNothing else {
            return "Nothing shows that it ever had a table, and what lies before the volume may be firmware."
        }
        guard end <= device.size else { return "The device ends before the volume does." }
        let near = Self.starts(after: end)
        let far = stride(from: end.roundedUp(to: mebibyte), to: end + Self.reach, by: mebibyte)
        for start in Set(near + far).sorted() where start + Layout.atomicSize <= device.size {
            let count = near.contains(start) ? ForeignContent.reach : 8 * kibibyte
            guard let head = try? device.bytes(in: start..<min(start + count, device.size)),
                let name = ForeignContent.name(startingWith: head)
                    ?? (Layout.isBootSector(head) ? "a FAT or exFAT volume" : nil)
            else { continue }
            return "At offset \(start) there is also \(name), which a tool such as TestDisk can put into the table."
        }
        let fits =
            finds.count <= 4 && end / sectorSize < 1 << 32
            && finds.allSatisfy { ($0.range.lowerBound | $0.range.count) % sectorSize == 0 }
        return fits ? nil : "A plain MBR cannot list what is there, so use a tool such as TestDisk."
    }

    /// What the remains of a table list, unless they are older than the volumes.
    private static func partitions(
        after restoration: PartitionTable.Restoration, on device: any BlockDevice, agreeingWith finds: [Find]
    ) -> [Partition]? {
        let trial = MemoryDevice(over: device)
        guard (try? restoration.write(to: trial)) != nil,
            let listed = (try? PartitionTable(probing: trial))?.partitions,
            listed.contains(where: { $0.range.lowerBound > 0 && find(at: $0.range.lowerBound, on: device) != nil }),
            finds.allSatisfy({ find in
                listed.contains { $0.range.lowerBound == find.range.lowerBound && $0.range.count >= find.range.count }
            })
        else { return nil }
        return listed
    }

    private static func firstFinds(on device: any BlockDevice) -> [Find] {
        let near = min(closeRange, device.size)
        // Sector 0 may be the one that cannot be read.
        let head = (try? device.bytes(in: min(device.sectorSize, near)..<near)) ?? []
        let close = stride(from: 0, to: head.count, by: device.sectorSize)
            .filter { Layout.isBootSector(Array(head[$0..<$0 + Layout.atomicSize])) }.map { $0 + device.sectorSize }
        return Set(close + usualStarts).sorted().compactMap { find(at: $0, on: device) }
    }

    /// Where the next partition may start: at once or at the next boundary, and a logical one after its own table.
    private static func starts(after end: Int) -> [Int] {
        let aligned = end.roundedUp(to: mebibyte)
        return Set([end, end + 63 * 512, aligned, aligned + mebibyte, end.roundedUp(to: 4 * mebibyte)]).sorted()
    }

    private static func find(after end: Int, on device: any BlockDevice) -> Find? {
        starts(after: end).lazy.compactMap { find(at: $0, on: device) }.first
    }

    /// The FAT must be where the boot sector says, which tells a volume's start from that of its backup.
    private static func find(at start: Int, on device: any BlockDevice) -> Find? {
        let rest = device.slice(start..<Int.max)
        guard start % device.sectorSize == 0, let layout = Layout(statedOn: rest),
            let boot = try? rest.bootRecord(at: layout.isFromBackup ? layout.backupPlace?.lowerBound ?? 0 : 0),
            layout.tableOffsets.contains(where: {
                (try? Layout.startsTable(rest.bytes(in: Range(start: $0, count: 3))[...])) == true
            })
        else { return nil }
        return Find(
            range: Range(start: start, count: layout.volumeSize), layout: layout,
            statesStart: start % layout.sectorSize == 0 && layout.statedStart(in: boot) == start / layout.sectorSize)
    }
}
