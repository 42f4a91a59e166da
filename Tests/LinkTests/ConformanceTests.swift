import FATDisk
import FATLink
import FATSupport
import Foundation
import TestSupport
import Testing

/// What every driver must do. `SWIFTFAT_TEST_DEVICE` adds a real device or `link:` source, and ERASES it.
@Suite(.serialized)
struct ConformanceTests {
    enum Driver: CaseIterable {
        case memory, image, loop, socket, terminal, faultySocket, real

        static let realDevice = ProcessInfo.processInfo.environment["SWIFTFAT_TEST_DEVICE"]
        static let available = allCases.filter {
            ($0 != .real || realDevice != nil) && ($0 != .loop || LoopDevice.isAvailable)
        }

        func with(_ body: (any BlockDevice) throws -> Void) throws {
            let scratch = try Scratch()
            switch self {
            case .memory: try body(MemoryDevice(size: area))
            case .image:
                try scratch.sh("truncate -s \(area) image")
                try body(scratch.image("image"))
            case .loop:
                try scratch.sh("truncate -s \(area) image")
                let loop = try LoopDevice(on: "image", in: scratch, options: "--sector-size 4096")
                defer { withExtendedLifetime(loop) {} }
                try body(DeviceFile(path: loop.path, mode: .readWrite).device)
            case .socket, .terminal, .faultySocket:
                let faults = WireConditions.Fault.allCases.map { ($0, self == .faultySocket ? 0.01 : 0) }
                let bench = try Bench(overTerminal: self == .terminal, faults: Dictionary(uniqueKeysWithValues: faults))
                defer { bench.stop() }
                try body(bench.connect())
            case .real:
                let source = try #require(Self.realDevice)
                if let path = LinkPort.path(in: source) {
                    let port = try LinkPort(path: path)
                    try port.claim.acquire()
                    return try body(port.connect())
                }
                let file = try DeviceFile(path: source, mode: .readWrite)
                try Claim(on: file, range: 0..<file.device.size, isExclusive: true).acquire()
                try body(file.device)
            }
        }
    }

    private static let area = mebibyte

    @Test(arguments: Driver.available)
    func `The first and last sectors hold what was written, and nothing lies beyond`(driver: Driver) throws {
        try driver.with { device in
            #expect([512, 1024, 2048, 4096].contains(device.sectorSize) && device.size % device.sectorSize == 0)
            // Every byte value, since a serial port that is not raw changes some.
            let sector = (0..<device.sectorSize).map { UInt8(truncatingIfNeeded: $0) }
            let last = device.size - device.sectorSize
            try device.write(sector, at: 0)
            try device.write(sector.reversed(), at: last)
            try device.flush()
            #expect(try device.bytes(in: 0..<device.sectorSize) == sector)
            #expect(try device.bytes(in: last..<device.size) == sector.reversed())
            #expect(throws: VolumeError.self) { try device.write(sector, at: device.size) }
        }
    }

    @Test(arguments: Driver.available)
    func `Overlapping writes, zeros and flushes agree with a model`(driver: Driver) throws {
        try driver.with { device in
            var random = SeededRandom(seed: 1)
            var model = random.bytes(Self.area)
            try device.write(model, at: 0)
            for _ in 0..<150 {
                let start = random.below(Self.area / device.sectorSize) * device.sectorSize
                let count = (1 + random.below(1 << random.below(17))).roundedUp(to: device.sectorSize)
                let range = start..<min(start + count, Self.area)
                switch random.below(6) {
                case 0: try device.flush()
                case 1:
                    try device.writeZeros(range)
                    model.put([UInt8](zeros: range.count), at: start)
                case 2: #expect(try device.bytes(in: range) == Array(model[range]))
                default:
                    let bytes = random.bytes(range.count)
                    try device.write(bytes, at: start)
                    model.put(bytes, at: start)
                }
            }
            #expect(try device.bytes(in: 0..<Self.area) == model)
        }
    }

    @Test(arguments: Driver.available)
    func `A discard leaves its neighbours alone`(driver: Driver) throws {
        try driver.with { device in
            let (third, ones) = (16 * kibibyte, [UInt8](repeating: 1, count: 16 * kibibyte))
            try device.write(ones + ones + ones, at: 0)
            do throws(VolumeError) { try device.discard(third..<2 * third) } catch {
                #expect(error.errno == EOPNOTSUPP)
            }
            #expect(try device.bytes(in: 0..<third) == ones)
            #expect(try device.bytes(in: 2 * third..<3 * third) == ones)
        }
    }

    @Test(arguments: Driver.available)
    func `Threads at once each get their own bytes back`(driver: Driver) throws {
        try driver.with { device in
            let share = Self.area / 8
            let (monitor, tally) = (Monitor(), Tally())
            let threads = try (0..<8).map { index in
                try SystemThread(name: "user") {
                    var random = SeededRandom(seed: index)
                    for _ in 0..<10 {
                        let bytes = random.bytes((1 + random.below(10)) * 4096)
                        try? device.write(bytes, at: index * share)
                        let back = try? device.bytes(in: Range(start: index * share, count: bytes.count))
                        if back == bytes { monitor.withLock { tally.count += 1 } }
                    }
                }
            }
            for thread in threads { thread.join() }
            #expect(tally.count == 80)
        }
    }

    private final class Tally: @unchecked Sendable {
        var count = 0
    }
}
