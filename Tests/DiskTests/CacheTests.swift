import FATDisk
import FATSupport
import Glibc
import TestSupport
import Testing

@Test(arguments: [(pumps: false, sectorSize: 512), (pumps: true, sectorSize: 512), (pumps: true, sectorSize: 4096)])
func `The data cache agrees with an array of bytes`(pumps: Bool, sectorSize: Int) throws {
    var random = SeededRandom(seed: sectorSize)
    var model = random.bytes(7 * mebibyte + sectorSize)
    let noise = random.bytes(2 * mebibyte)
    let device = MemoryDevice(size: model.count, sectorSize: sectorSize)
    try device.write(model, at: 0)
    @Sendable func landmarks(in range: Range<Int>) -> [Int] {
        Array(stride(from: range.lowerBound.roundedUp(to: 65_536), to: range.upperBound, by: 65_536))
    }
    let cache = DataCache(device: device, byteLimit: 3 * mebibyte, landmarks: landmarks)
    if pumps { try cache.startPumps() }
    defer { cache.stopPumps() }

    var (next, loanCount) = (0, 0)
    defer { #expect(loanCount > 10) }
    for _ in 0..<300 {
        let start = random.below(2) == 0 ? next : random.below(model.count)
        let range = Range(start: start, count: random.below([600, 70_000, noise.count][random.below(3)]))
            .clamped(to: model.indices)
        next = range.upperBound % model.count
        switch random.below(8) {
        case 0:
            try cache.writeZeros(range)
            model.replaceSubrange(range, with: [UInt8](zeros: range.count))
        case 4 where !range.isEmpty:
            var lent: [UInt8] = []
            guard try cache.lend(range, fence: nil, to: { for piece in $0 { lent += piece } }) else { continue }
            #expect(lent[...].matches(model[range]))
            loanCount += 1
        case 5 where random.below(3) == 0:
            let offsets = landmarks(in: model.indices)
            defer { cache.thaw() }
            for (offset, sector) in zip(offsets, try cache.freeze(sectorsAt: offsets)) {
                #expect(isSame(sector ?? [], Array(model[offset..<offset + sectorSize])))
            }
        case 1...3:
            try noise.suffix(range.count).withUnsafeBytes { try cache.write($0, at: start) }
            model.replaceSubrange(range, with: noise.suffix(range.count))
        default:
            var bytes = [UInt8](zeros: range.count)
            try bytes.withUnsafeMutableBytes { try cache.read(into: $0, at: start) }
            #expect(isSame(bytes, Array(model[range])))
        }
    }
    try cache.drain(upTo: cache.ticket)
    #expect(isSame(try device.bytes(in: model.indices), model))
    #expect(cache.statistics.unwrittenBytes == 0 && cache.statistics.cachedBytes <= 3 * mebibyte)
}

@Test(arguments: [true, false])
func `A landmark is forgotten once another may have written there`(byCommit: Bool) throws {
    let device = MemoryDevice(size: 8 * mebibyte)
    let cache = DataCache(device: device, byteLimit: 2 * mebibyte, landmarks: { $0.contains(0) ? [0] : [] })
    try [UInt8](repeating: 1, count: device.size).withUnsafeBytes { try cache.write($0, at: 0) }
    try device.write([UInt8](repeating: 2, count: 512), at: 0)
    #expect(try cache.freeze(sectorsAt: [0])[0]?.first == 1)
    if byCommit { cache.thaw() } else { cache.forgetWhatWasRead() }
    #expect(try cache.freeze(sectorsAt: [0])[0]?.first == 2)
}

@Test func `A landmark that is rewritten once there is no room for more is read from the device`() throws {
    let device = MemoryDevice(size: 8 * mebibyte, sectorSize: 4096)
    let cache = DataCache(
        device: device, byteLimit: 2 * mebibyte,
        landmarks: { Array(stride(from: $0.lowerBound, to: $0.upperBound, by: 4096)) })
    for byte: UInt8 in [1, 2] {
        try [UInt8](repeating: byte, count: device.size).withUnsafeBytes { try cache.write($0, at: 0) }
    }
    let sectors = try cache.freeze(sectorsAt: Array(stride(from: 0, to: device.size, by: 4096)))
    #expect(sectors.allSatisfy { $0?.first == 2 })
}

/// `==` takes a second for each mebibyte in a debug build.
private func isSame(_ left: [UInt8], _ right: [UInt8]) -> Bool {
    left.count == right.count && memcmp(left, right, left.count) == 0
}
