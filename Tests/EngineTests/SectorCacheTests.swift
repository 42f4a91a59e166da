import FATDisk
import FATSupport
import Testing

@testable import FATEngine

@Test func `A batch holds the sectors as they were when it was taken`() throws {
    let device = MemoryDevice(size: mebibyte)
    let cache = SectorCache(device: device, byteLimit: mebibyte)
    try cache.write([1], at: 600)
    let first = try #require(cache.takeBatch())
    try cache.write([2], at: 601)
    #expect(first.byteCount == 512)
    try first.write(to: device)
    #expect(try device.bytes(in: 600..<602) == [1, 0])
    #expect(try cache.bytes(in: 600..<602) == [1, 2])
}

@Test func `The sector cache stays within its bound, and keeps what is not yet written`() throws {
    let device = MemoryDevice(size: 8 * mebibyte)
    let cache = SectorCache(device: device, byteLimit: 256 * kibibyte)
    try cache.write([1], at: 0)
    let unwritten = try #require(cache.takeBatch())
    try cache.write([2], at: 8192)
    for offset in stride(from: 0, to: device.size, by: 4096) {
        _ = try cache.bytes(in: offset..<offset + 1)
        #expect(cache.byteCount <= 320 * kibibyte)
    }
    #expect(try cache.bytes(in: 0..<1) + cache.bytes(in: 8192..<8193) == [1, 2])
    cache.retire(unwritten)
}
