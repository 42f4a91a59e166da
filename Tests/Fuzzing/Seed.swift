import FATDisk
import FATSupport

/// A sound image that inputs damage.
///
/// An input is a list of patches, not an image: most bytes of a volume mean nothing, and this aims every
/// mutation at those that do.
package struct Seed: Sendable {
    private static let rowSize = 32
    private static let patchSize = 8

    private let image: any BlockDevice
    /// The offsets of the 32-byte rows that hold structure, and of the empty rows just after them.
    private let rows: [Int]
    /// Puts checksums right again, so that a patch can get past them.
    private let reseal: @Sendable (any BlockDevice) throws -> Void

    /// Rows that repeat one byte, as the seeds' files do, are left alone.
    init(
        _ image: any BlockDevice, skipping dull: Range<Int> = 0..<0,
        reseal: @escaping @Sendable (any BlockDevice) throws -> Void = { _ in }
    ) throws {
        let bytes = try image.bytes(in: 0..<image.size)
        let telling = stride(from: 0, to: bytes.count, by: Self.rowSize).filter { start in
            !dull.contains(start) && bytes[start..<start + Self.rowSize].contains { $0 != bytes[start] }
        }
        self.image = image
        self.reseal = reseal
        rows = Set(telling + telling.map { $0 + Self.rowSize }).filter { $0 < bytes.count }.sorted()
    }

    /// Each patch is a row (2 bytes), a column, a kind, and a value (4 bytes).
    package func mutated(by input: ArraySlice<UInt8>) -> any BlockDevice {
        let device = MemoryDevice(over: image)
        let input = Array(input)
        func row(at index: Int) -> Int { rows[Int(input[at: index, as: UInt16.self]) % rows.count] }
        do {
            for patch in stride(from: 0, through: input.count - Self.patchSize, by: Self.patchSize) {
                let (start, column) = (row(at: patch), Int(input[patch + 2]) % Self.rowSize)
                switch input[patch + 3] % 8 {
                case 0...3:
                    let count = min(Int(input[patch + 3] % 8) + 1, Self.rowSize - column)
                    try device.patch(input[Range(start: patch + 4, count: count)], at: start + column)
                case 4:
                    let count = min(Self.rowSize * (1 + column % 4), image.size - max(start, row(at: patch + 4)))
                    try device.patch(device.bytes(in: Range(start: row(at: patch + 4), count: count)), at: start)
                case 5:
                    try device.patch(repeatElement(input[patch + 4], count: Self.rowSize - column), at: start + column)
                case 6:
                    try device.patch(
                        [device.bytes(in: Range(start: start + column, count: 1))[0] ^ 1 << (input[patch + 4] % 8)],
                        at: start + column)
                default: try reseal(device)
                }
            }
        } catch {
            preconditionFailure("a patch left the image: \(error)")
        }
        return device
    }
}

extension BlockDevice {
    /// Writes bytes that need not be aligned.
    func patch(_ new: some Collection<UInt8>, at offset: Int) throws {
        let start = offset.roundedDown(to: sectorSize)
        var sectors = try bytes(in: start..<(offset + new.count).roundedUp(to: sectorSize))
        sectors.put(new, at: offset - start)
        try write(sectors, at: start)
    }
}
