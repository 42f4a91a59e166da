import FATSupport

/// Checksums of all that a mount knows of its volume's structures, by which it can recognise its card.
///
/// If each of those sectors still reads the same, then all that the mount has in memory is true of the card at hand.
package final class SectorSums: Sendable {
    private static let unit = 512
    private static let groupSize = 64 * kibibyte
    /// This many take 4 MiB.
    private static let mostGroups = 8192

    private struct Table {
        /// By the group's number, a sum for each of its units, or 0 for none.
        var groups: [Int: [UInt32]] = [:]
        var isComplete = false
        var isAbandoned = false
    }

    private let table = Locked(Table())

    package init() {}

    /// A view of `device` for the structures. All that passes through it is summed.
    package func watching(_ device: any BlockDevice) -> any BlockDevice { SummingLayer(device, sums: self) }

    /// Says that enough has been summed to notice any file that another system adds or removes.
    package func complete() { table.withLock { $0.isComplete = true } }

    /// From now on no card is recognised.
    package func abandon() { table.withLock { $0 = Table(isAbandoned: true) } }

    var canRecognise: Bool { table.withLock { $0.isComplete && !$0.isAbandoned } }

    func forget(_ range: Range<Int>) {
        table.withLock { table in
            Self.forEachGroup(in: range) { group, units in
                table.groups[group]?.replaceSubrange(units, with: repeatElement(0, count: units.count))
            }
        }
    }

    func cover(_ range: Range<Int>) -> Bool {
        table.withLock { table in
            var isCovered = true
            Self.forEachGroup(in: range) { if table.groups[$0]?[$1].contains(0) != false { isCovered = false } }
            return isCovered
        }
    }

    /// Whether every sector that has a sum is so on `device`.
    func match(_ device: any BlockDevice) throws(VolumeError) -> Bool {
        let known = table.withLock { $0 }
        guard known.isComplete, !known.isAbandoned else { return false }
        for (group, sums) in known.groups.sorted(by: { $0.key < $1.key }) {
            guard let first = sums.firstIndex(where: { $0 != 0 }), let last = sums.lastIndex(where: { $0 != 0 })
            else { continue }
            let place = Range(start: group * Self.groupSize + first * Self.unit, count: (last + 1 - first) * Self.unit)
            let found = try device.bytes(in: place).withUnsafeBytes(Self.sums)
            guard zip(sums[first...], found).allSatisfy({ $0 == 0 || $0 == $1 }) else { return false }
        }
        return true
    }

    /// A read may have been overtaken by a write, so it replaces no sum.
    fileprivate func note(_ bytes: UnsafeRawBufferPointer, at offset: Int, wasWritten: Bool) {
        var fresh = Self.sums(of: bytes)[...]
        table.withLock { table in
            guard !table.isAbandoned else { return }
            Self.forEachGroup(in: Range(start: offset, count: bytes.count)) { group, units in
                var sums = table.groups[group] ?? Array(repeating: 0, count: Self.groupSize / Self.unit)
                for (index, sum) in zip(units, fresh) where wasWritten || sums[index] == 0 { sums[index] = sum }
                (table.groups[group], fresh) = (sums, fresh.dropFirst(units.count))
            }
            if table.groups.count > Self.mostGroups { table = Table(isAbandoned: true) }
        }
    }

    private static func sums(of bytes: UnsafeRawBufferPointer) -> [UInt32] {
        stride(from: 0, to: bytes.count, by: unit).map { max(CRC32.of(bytes.part(from: $0, count: unit)), 1) }
    }

    /// Calls `body` with the number of each group that `range` touches, and the units that it covers there.
    private static func forEachGroup(in range: Range<Int>, _ body: (Int, Range<Int>) -> Void) {
        range.forEachPiece(of: groupSize) { part in
            body(
                part.lowerBound / groupSize, Range(start: part.lowerBound % groupSize / unit, count: part.count / unit))
        }
    }
}

private final class SummingLayer: DeviceLayer, @unchecked Sendable {
    private let sums: SectorSums

    init(_ base: any BlockDevice, sums: SectorSums) {
        self.sums = sums
        super.init(base)
    }

    override func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try base.read(into: &buffer, at: offset)
        buffer.withUnsafeBytes { sums.note($0, at: offset, wasWritten: false) }
    }

    override func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        try base.write(bytes, at: offset)
        bytes.withUnsafeBytes { sums.note($0, at: offset, wasWritten: true) }
    }

    override func writeZeros(_ range: Range<Int>) throws(VolumeError) { try fillWithZeros(range) }
}
