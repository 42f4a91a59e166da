import FATDisk
import FATFormat
import FATSupport

/// What a repair has overwritten, and how to know the volume that it left.
///
///     "swiftfat undo\n" | version, 1 | 1 if offsets count from the disk's start, 0 if from the volume's | records
///     record: offset (8 bytes) | length (4) | kind (4) | payload | CRC-32 of the file so far, less earlier CRCs (4)
///
/// Numbers are little-endian. A `saved` record has the bytes that were at its place. An `expected` one has a CRC-32
/// for each 512 bytes: of what the repair wrote there, or of a structure before or after it. A sector must match one
/// of the records that mention it, so a repair or an undo that was cut can be undone as well. An `end` closes the file.
///
/// A test of a card writes version 2. There the salt of its marks (8 bytes) and the card's size (8) come before the
/// records, and a `filled` record stands for a `saved` one whose bytes are all the same, and has one of them.
package struct UndoFile: Sendable {
    private enum Kind: UInt32 {
        case saved = 1
        case expected, end, filled
    }

    /// How to know the card on which a test has written.
    package struct Trial: Sendable {
        let salt: UInt64
        let cardSize: Int
    }

    static let longestRange = mebibyte
    private static let tag = Array("swiftfat undo\n".utf8)
    private static let (repairVersion, trialVersion): (UInt8, UInt8) = (1, 2)
    private static let (headSize, unit) = (16, Layout.atomicSize)

    /// Whether it covers the partition table too.
    package let isOfWholeDisk: Bool
    /// Nil for a repair.
    let trial: Trial?
    private let descriptor: Descriptor
    private var length = 0
    private var checksum: UInt32 = 0

    private var heading: [UInt8] {
        guard let trial else { return Self.tag + [Self.repairVersion, isOfWholeDisk ? 1 : 0] }
        var fields = [UInt8](zeros: 16)
        (fields[at: 0, as: UInt64.self], fields[at: 8, as: Int.self]) = (trial.salt, trial.cardSize)
        return Self.tag + [Self.trialVersion, 1] + fields
    }

    // MARK: Writing

    package init(creating descriptor: Descriptor, isOfWholeDisk: Bool, trial: Trial? = nil) throws(VolumeError) {
        (self.descriptor, self.isOfWholeDisk, self.trial) = (descriptor, isOfWholeDisk, trial)
        checksum = CRC32.of(heading)
        try append(heading)
        try flush()
    }

    mutating func save(_ bytes: [UInt8], at offset: Int) throws(VolumeError) {
        let isFilled = trial != nil && bytes.isUniform
        try append(
            isFilled ? .filled : .saved, for: Range(start: offset, count: bytes.count), isFilled ? [bytes[0]] : bytes)
    }

    mutating func expect(_ bytes: [UInt8], at offset: Int) throws(VolumeError) {
        try append(.expected, for: Range(start: offset, count: bytes.count), Self.checksums(of: bytes))
    }

    mutating func end() throws(VolumeError) {
        try append(.end, for: 0..<0, [])
        try flush()
    }

    func flush() throws(VolumeError) {
        do { try descriptor.flush() } catch { throw Self.unwritable(error) }
    }

    private mutating func append(_ kind: Kind, for range: Range<Int>, _ payload: [UInt8]) throws(VolumeError) {
        var record = [UInt8](zeros: Self.headSize) + payload + [0, 0, 0, 0]
        record[at: 0, as: Int64.self] = Int64(range.lowerBound)
        (record[at: 8, as: UInt32.self], record[at: 12, as: UInt32.self]) = (UInt32(range.count), kind.rawValue)
        checksum = CRC32.of(record.dropLast(4), after: checksum)
        record[at: record.count - 4, as: UInt32.self] = checksum
        try append(record)
    }

    private mutating func append(_ bytes: [UInt8]) throws(VolumeError) {
        do throws(VolumeError) {
            try bytes.span.bytes.withUnsafeBytes { [descriptor, length] bytes throws(VolumeError) in
                try descriptor.write(bytes, at: length)
            }
        } catch {
            throw Self.unwritable(error)
        }
        length += bytes.count
    }

    private static func unwritable(_ error: VolumeError) -> VolumeError {
        VolumeError(
            error.errno, "the undo file cannot be written: \(VolumeError(error.errno).context)",
            remedy: "Make room for it, or name another place in XDG_STATE_HOME, and try again.")
    }

    private static func checksums(of bytes: [UInt8]) -> [UInt8] {
        var sums = [UInt8](zeros: bytes.count / unit * 4)
        bytes.indices.forEachPiece(of: unit) {
            sums[at: $0.lowerBound / unit * 4, as: UInt32.self] = CRC32.of(bytes[$0])
        }
        return sums
    }

    // MARK: Undoing

    package init(reading descriptor: Descriptor) throws(VolumeError) {
        let status = try descriptor.status()
        let start = status.isRegularFile ? descriptor.nextBytes(upTo: Self.tag.count + 2) ?? [] : []
        guard start.dropLast(2) == Self.tag[...] else {
            throw VolumeError(
                kind: .invalidArgument, "this is no undo file", remedy: "Give the file that the repair has named.")
        }
        guard case let version = start[Self.tag.count], [Self.repairVersion, Self.trialVersion].contains(version) else {
            throw VolumeError(kind: .unsupported, "a later version of swiftfat has written this undo file")
        }
        (self.descriptor, isOfWholeDisk, length) = (descriptor, start.last == 1, Int(status.st_size))
        let fields = version == Self.trialVersion ? descriptor.nextBytes(upTo: 16) ?? [] : []
        trial =
            fields.count < 16 ? nil : Trial(salt: fields[at: 0, as: UInt64.self], cardSize: fields[at: 8, as: Int.self])
    }

    /// Puts back what was saved. It writes nothing unless all is as it was left.
    package func restore(to device: any BlockDevice) throws(VolumeError) {
        guard trial == nil else {
            throw VolumeError(kind: .invalidArgument, "a test has left this undo file", remedy: "Test the card again.")
        }
        let stranger = VolumeError(
            kind: .invalidArgument, "this is not the volume that the undo file is for, or it has changed since",
            remedy: "Nothing was changed. If it was repaired again, undo the later repair first.")
        var (mentioned, matched) = (SectorSet(), SectorSet())
        var saved: [(range: Range<Int>, position: Int)] = []
        try forEachRecord { kind, range, payload, position throws(VolumeError) in
            guard range.upperBound <= device.size, kind != .filled else { throw stranger }
            if kind == .saved {
                guard (range.lowerBound | range.count) % device.sectorSize == 0 else { throw stranger }
                saved.append((range, position))
            }
            let found = try Self.checksums(of: device.bytes(in: range))
            let wanted = kind == .saved ? Self.checksums(of: payload) : payload
            for (index, start) in stride(from: range.lowerBound, to: range.upperBound, by: Self.unit).enumerated() {
                mentioned.insert(start)
                if found[at: 4 * index, as: UInt32.self] == wanted[at: 4 * index, as: UInt32.self] {
                    matched.insert(start)
                }
            }
        }
        guard mentioned == matched else { throw stranger }
        // The dirty flag was the repair's first write, and so is the last to be taken back.
        for (range, position) in saved.reversed() {
            try device.write(bytes(in: Range(start: position, count: range.count)), at: range.lowerBound)
        }
        try device.flush()
    }

    func forEachSaved(_ visit: (Range<Int>, [UInt8]) throws(VolumeError) -> Void) throws(VolumeError) {
        try forEachRecord { kind, range, payload, _ throws(VolumeError) in
            guard kind != .expected else { return }
            try visit(range, kind == .saved ? payload : Array(repeating: payload[0], count: range.count))
        }
    }

    private func forEachRecord(
        _ visit: (Kind, Range<Int>, _ payload: [UInt8], _ position: Int) throws(VolumeError) -> Void
    )
        throws(VolumeError)
    {
        var (position, checksum) = (heading.count, CRC32.of(heading))
        while position + Self.headSize + 4 <= length {
            let head = try bytes(in: Range(start: position, count: Self.headSize))
            let (offset, count) = (Int(head[at: 0, as: Int64.self]), Int(head[at: 8, as: UInt32.self]))
            guard let kind = Kind(rawValue: head[at: 12, as: UInt32.self]), (0..<Int.max / 2).contains(offset),
                count <= Self.longestRange, (offset | count) % Self.unit == 0,
                case let place = Range(
                    start: position + head.count,
                    count: kind == .saved ? count : kind == .filled ? 1 : count / Self.unit * 4),
                place.upperBound + 4 <= length
            else { break }
            let rest = try bytes(in: place.lowerBound..<place.upperBound + 4)
            checksum = CRC32.of(rest.dropLast(4), after: CRC32.of(head[...], after: checksum))
            guard rest[at: place.count, as: UInt32.self] == checksum else { break }
            if kind == .end { return }
            try visit(kind, Range(start: offset, count: count), rest.dropLast(4), place.lowerBound)
            position = place.upperBound + 4
        }
        // A cut can tear the last records, but the writes that they cover have then not begun.
        if try bytes(in: length - 8..<length)[at: 0, as: UInt32.self] == Kind.end.rawValue {
            throw VolumeError(kind: .damaged, "the undo file is damaged", remedy: "Nothing was changed.")
        }
    }

    private func bytes(in range: Range<Int>) throws(VolumeError) -> [UInt8] {
        let buffer = AlignedBuffer(count: range.count)
        defer { withExtendedLifetime(buffer) {} }
        try descriptor.read(into: buffer.bytes, at: range.lowerBound)
        return Array(buffer.bytes)
    }
}

/// Some sectors of a device, each known by its offset.
struct SectorSet: Equatable {
    private static let span = 64 * Layout.atomicSize
    private var words: [Int: UInt64] = [:]

    private static func bit(_ offset: Int) -> UInt64 { 1 << (offset % span / Layout.atomicSize) }

    func contains(_ offset: Int) -> Bool { words[offset / Self.span, default: 0] & Self.bit(offset) != 0 }
    mutating func insert(_ offset: Int) { words[offset / Self.span, default: 0] |= Self.bit(offset) }
}
