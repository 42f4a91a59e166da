import FATDisk
import FATFormat
import FATSupport

/// Where on a device the volume lies that a user means.
package struct VolumeLocation: Sendable {
    private typealias Finding = (partition: Partition, content: DeviceContent)

    /// In bytes, within the device.
    package var range: Range<Int>
    /// Nil for a bare volume.
    package private(set) var partition: Int?
    /// False if other FAT volumes are reached through the same device.
    package var isOnlyVolume = true
    /// No table lists the partition. ``LostTable`` has found it.
    package var isTableLost = false
    /// Only a check can do anything with such a volume.
    var isHeadless = false

    package init(range: Range<Int>, partition: Int? = nil) { (self.range, self.partition) = (range, partition) }

    /// Finds the given partition, or else the device's only FAT or exFAT volume.
    package init(on device: any BlockDevice, partition wanted: Int?) throws(VolumeError) {
        range = 0..<device.size
        guard device.size >= Layout.atomicSize else {
            throw VolumeError(kind: .noVolume, "it is empty").advising(.makeImage)
        }
        var (evident, listed, failure): (DeviceContent?, [Finding]?, VolumeError?)
        do throws(VolumeError) {
            let sector = try device.bytes(in: 0..<Layout.atomicSize)
            evident = DeviceContent(firstSector: sector)
            listed = try Self.survey(device, startingWith: sector, mayBeBare: evident != nil && wanted == nil)
        } catch { failure = error }
        if evident == nil, listed == nil, let lost = try LostTable(on: device) {
            (listed, isTableLost) = (Self.contents(of: lost.partitions, on: device), true)
        }
        guard let findings = listed else {
            if let failure, wanted != nil || Layout(backupOn: device) == nil { throw failure }
            if let wanted { throw Self.missing(wanted, among: []) }
            let content = if let evident { evident } else { try DeviceContent(of: device) }
            try content.requireVolume()
            isHeadless = content == .headless
            return
        }
        let chosen = try Self.choose(wanted, among: findings, on: device)
        (range, partition) = (chosen.range.clamped(to: 0..<device.size), chosen.number)
        isOnlyVolume = !isTableLost && findings.count { $0.content == .volume } == 1
        isHeadless = findings.contains { $0.partition == chosen && $0.content == .headless }
    }

    package func requireBootSector() throws(VolumeError) {
        guard isHeadless else { return }
        throw VolumeError(kind: .damaged, "the boot sector is lost, but the volume's FAT is still there").advising(
            .repairUnformatted)
    }

    /// The error for a partition number that the table does not have.
    package static func missing(_ number: Int, among partitions: [Partition]) -> VolumeError {
        let numbers = partitions.map { "\($0.number)" }.joined(separator: ", ")
        return partitions.isEmpty
            ? VolumeError.noSuchPartition("there is no partition \(number), nor any other").advising(.omitPartition)
            : VolumeError.noSuchPartition("there is no partition \(number)", remedy: "The disk has these: \(numbers).")
    }

    /// What each partition holds, or nil if the device is best taken as a whole.
    private static func survey(_ device: any BlockDevice, startingWith sector: [UInt8], mayBeBare: Bool)
        throws(VolumeError) -> [Finding]?
    {
        guard let table = try PartitionTable(on: device, startingWith: sector) else { return nil }
        let findings = contents(of: table.likeliestReading(on: device).partitions, on: device)
        // A boot sector can list itself as a partition, or hold code that reads like a table.
        let isShown = findings.contains {
            ![.unknown, .headless].contains($0.content) && $0.partition.range.lowerBound > 0
        }
        return table.scheme == .mbr && !isShown && mayBeBare ? nil : findings
    }

    private static func contents(of partitions: [Partition], on device: any BlockDevice) -> [Finding] {
        partitions.map { partition in
            guard (partition.range.lowerBound | partition.range.upperBound) % device.sectorSize == 0 else {
                return (partition, .unknown)
            }
            do throws(VolumeError) { return (partition, try DeviceContent(of: device.slice(partition.range))) } catch {
                return (partition, .unreadable(error))
            }
        }
    }

    private static func choose(_ wanted: Int?, among findings: [Finding], on device: any BlockDevice)
        throws(VolumeError) -> Partition
    {
        if let wanted {
            guard let (partition, content) = findings.first(where: { $0.partition.number == wanted }) else {
                throw missing(wanted, among: findings.map(\.partition))
            }
            guard partition.range.lowerBound < device.size else {
                throw VolumeError.noSuchPartition("partition \(wanted) starts past the end of the device")
            }
            do { try content.requireVolume() } catch { throw error.about("partition \(wanted)") }
            return partition
        }
        // The volume that is meant may be just that one.
        for case (let partition, .unreadable(let error)) in findings {
            throw error.about("partition \(partition.number)").advising(.choosePartition)
        }
        let volumes = findings.filter { $0.content == .volume }.map(\.partition)
        if volumes.count == 1 { return volumes[0] }
        guard volumes.isEmpty else {
            let list = volumes.map {
                let format = (try? Layout(probing: device.slice($0.range)))?.format.title
                return "\($0.number) (\(format ?? "damaged"), \(String(byteCount: $0.range.count)))"
            }
            throw VolumeError(
                kind: .invalidArgument, "there are several FAT partitions: \(list.joined(separator: ", "))"
            ).advising(.choosePartition)
        }
        let headless = findings.filter { $0.content == .headless }.map(\.partition)
        if headless.count == 1 { return headless[0] }
        let others = findings.compactMap { partition, content in
            if case .foreign(let name) = content { return "partition \(partition.number) is \(name)" }
            return content == .headless ? "partition \(partition.number) has lost its boot sector" : nil
        }
        let detail = others.isEmpty ? "" : ": " + others.joined(separator: ", ")
        throw VolumeError(kind: .noVolume, "no partition holds a FAT or exFAT volume\(detail)")
    }
    // MARK: By offset
    /// The volume that starts at a given byte, whether or not a partition table lists it.
    package init(on device: any BlockDevice, offset: Int) throws(VolumeError) {
        let partitions = (try? PartitionTable(probing: device))?.partitions ?? []
        // A partition may have a node of its own, and is then claimed through that.
        if let partition = partitions.first(where: { $0.range.lowerBound == offset }) {
            try self.init(on: device, partition: partition.number)
            return
        }
        do throws(VolumeError) {
            try device.requireSector(at: offset)
            let rest = device.slice(offset..<device.size)
            let content = try DeviceContent(of: rest)
            do { try content.requireVolume() } catch { throw error.about("at offset \(offset)") }
            let size = try content == .headless ? rest.size : Layout(probing: rest).volumeSize
            self.init(range: Range(start: offset, count: min(size.roundedUp(to: device.sectorSize), rest.size)))
            (isOnlyVolume, isHeadless) = (false, content == .headless)
        } catch {
            throw Self.mistakenForSectors(offset, among: partitions) ?? error
        }
    }

    /// fdisk shows where a partition starts in sectors, and people copy that number.
    static func mistakenForSectors(_ offset: Int, among partitions: [Partition]) -> VolumeError? {
        guard offset > 0, let meant = partitions.first(where: { $0.range.lowerBound / 512 == offset }) else {
            return nil
        }
        return VolumeError(
            kind: .invalidArgument, "an offset counts bytes, and \(offset) is the sector of partition \(meant.number)",
            remedy: "Did you mean \(meant.range.lowerBound)?")
    }
}
