import FATDisk
import FATLink
import FATSupport
import Foundation
import TestSupport
import Testing

@Suite(.serialized)
struct LinkDeviceTests {
    /// Tells what a power cut would leave.
    private final class CachingMedium: BlockDevice, @unchecked Sendable {
        let (size, sectorSize, isReadOnly) = (64 * kibibyte, 512, false)
        private let monitor = Monitor()
        private var cached = [UInt8](zeros: 64 * kibibyte)
        private var flushed: [UInt8] = []

        var durable: [UInt8] { monitor.withLock { flushed } }

        func read(into buffer: inout MutableRawSpan, at offset: Int) {
            buffer.withUnsafeMutableBytes { $0.copyBytes(from: cached[Range(start: offset, count: $0.count)]) }
        }

        func write(_ bytes: RawSpan, at offset: Int) { bytes.withUnsafeBytes { cached.put(Array($0), at: offset) } }
        func flush() { monitor.withLock { flushed = cached } }
    }

    @Test(arguments: WireConditions.Fault.allCases)
    func `Whatever goes wrong on the wire, a flush makes the newest writes durable`(fault: WireConditions.Fault) throws
    {
        let medium = CachingMedium()
        let bench = try Bench(medium, faults: [fault: 0.08])
        let device = try bench.connect()
        var random = SeededRandom(seed: 2)
        var model = [UInt8](zeros: medium.size)
        for round in 0..<40 {
            let bytes = random.bytes(round % 10 == 0 ? medium.size : 1024)
            try device.write(bytes, at: 0)
            model.put(bytes, at: 0)
            try device.flush()
            try #require(medium.durable == model)
        }
        #expect(try device.bytes(in: 0..<medium.size) == model)
        #expect(bench.stop()[fault, default: 0] > 3)
    }

    @Test func `Sessions open on a wire that repeats and loses a great deal`() throws {
        let bench = try Bench(faults: [.repeat: 0.5, .lose: 0.1])
        for _ in 0..<30 { #expect(try bench.connect().battery() == Battery(percent: 42, isCharging: true)) }
    }

    @Test func `A silent accessory times out`() throws {
        let bench = try Bench(faults: [.lose: 1])
        let error = #expect(throws: VolumeError.self) {
            try LinkPort(path: bench.path).connect(timeout: .milliseconds(50))
        }
        #expect(error?.errno == ETIMEDOUT)
        bench.stop()
    }

    @Test func `Nothing is written to an accessory that has restarted`() throws {
        let scratch = try Scratch()
        let first = try Bench(scratch: scratch)
        let device = try first.connect()
        first.stop()
        let second = try Bench(scratch: scratch)
        let error = #expect(throws: VolumeError.self) { try device.write([UInt8](repeating: 1, count: 512), at: 0) }
        #expect(error?.errno == ECONNRESET)
        #expect(try second.medium.bytes(in: 0..<1) == [0])
    }

    @Test(arguments: [false, true])
    func `An accessory that has gone fails at once`(overTerminal: Bool) throws {
        let bench = try Bench(overTerminal: overTerminal)
        let device = try bench.connect()
        bench.stop()
        #expect(#expect(throws: VolumeError.self) { try device.flush() }?.errno == ENODEV)
    }

    @Test(arguments: [false, true])
    func `One host at a time has the link`(overTerminal: Bool) throws {
        let bench = try Bench(overTerminal: overTerminal)
        let (first, second) = (try LinkPort(path: bench.path), try LinkPort(path: bench.path))
        #expect(try first.claim.tryToAcquire() == nil)
        #expect(try second.claim.tryToAcquire() == .program)
        first.claim.release()
        #expect(try second.claim.tryToAcquire() == nil)
        #expect(try second.connect().size == bench.medium.size)
    }

    @Test func `A write-protected accessory says so`() throws {
        let scratch = try Scratch()
        try scratch.sh("truncate -s 1M image")
        let bench = try Bench(scratch.image("image", isReadOnly: true))
        let device = try bench.connect()
        #expect(device.isReadOnly)
        #expect(#expect(throws: VolumeError.self) { try device.write([UInt8](zeros: 512), at: 0) }?.errno == EROFS)
        bench.stop()
    }

    @Test func `A listener replaces neither a file nor a living socket`() throws {
        let scratch = try Scratch()
        try scratch.sh("echo precious >file")
        let bench = try Bench(scratch: scratch)
        #expect(#expect(throws: VolumeError.self) { try SocketListener(path: scratch["file"]) }?.errno == EEXIST)
        #expect(#expect(throws: VolumeError.self) { try SocketListener(path: bench.path) }?.errno == EADDRINUSE)
        #expect(try bench.connect().size == bench.medium.size)
    }

    @Test func `A capture shows a large read as several requests in flight`() throws {
        let (bench, scratch) = (try Bench(), try Scratch())
        var line = try LinkPort(path: bench.path).dial()
        line.capture = try LinkCapture(path: scratch["capture"])
        let device = try LinkDevice(on: line)
        _ = try device.bytes(in: 512..<512 + 65 * kibibyte)
        var lines: [String] = []
        try LinkCapture.decode(path: scratch["capture"]) { line in
            let words = line.split(separator: " ")
            lines.append(([words[1]] + words[4...]).joined(separator: " "))
        }
        #expect(lines.contains { $0.hasPrefix("< identify ok: swiftfat Simulator") && $0.contains("4 MiB") })
        #expect(lines.contains("< status ok: battery 42%, charging"))
        #expect(
            lines.filter { $0.contains(" read") } == [
                "> read: sector 1, count 64", "> read: sector 65, count 64", "> read: sector 129, count 2",
                "< read ok: 32768 bytes", "< read ok: 32768 bytes", "< read ok: 1024 bytes",
            ])
        bench.stop()
    }
}
