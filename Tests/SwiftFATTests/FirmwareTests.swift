import FATDisk
import FATFormat
import FATSupport
import SwiftFAT
import TestSupport
import Testing

/// Boards that pose as sticks, with no mount.
struct FirmwareTests {
    /// Reads back what it had at first, notes the sectors that it is sent, and leaves once it has all its firmware.
    private final class Probe: BlockDevice {
        let (size, sectorSize, isReadOnly) = (8 << 20, 512, false)
        let original = MemoryDevice(size: 8 << 20)
        let data = Locked<[(offset: Int, bytes: [UInt8])]>([])
        private let leavesAfter: Int

        init(leavingAfter count: Int) { leavesAfter = count }

        func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
            try flush()
            try original.read(into: &buffer, at: offset)
        }

        func write(_ span: RawSpan, at offset: Int) throws(VolumeError) {
            try flush()
            guard try offset >= Layout(probing: original).heapOffset else { return }
            let bytes = span.withUnsafeBytes { Array($0) }
            data.withLock { $0.append((offset, bytes)) }
        }

        func flush() throws(VolumeError) {
            if data.withLock({ $0.map(\.bytes.count).reduce(0, +) }) >= leavesAfter {
                throw VolumeError(kind: .inputOutput)
            }
        }
    }

    @Test(arguments: [(leavesAfter: Int.max, isTaken: true), (600_000, true), (100_000, false)])
    func `Firmware goes out once and in order, and the board may leave once it has all`(leavesAfter: Int, isTaken: Bool)
        async throws
    {
        let (scratch, probe) = (try Scratch(), Probe(leavingAfter: leavesAfter))
        var random = SeededRandom(seed: 1)
        let firmware = random.bytes(600_000)
        try scratch.write(firmware, to: "blink.bin")
        try await Volume.format(.device(probe.original), clusterSize: 4096)
        var options = Volume.Options(log: { _ in })
        options.board = "daplink"
        let failure = await code {
            try await Volume.with(.device(probe), options: options) {
                try await $0.copyIn([scratch["blink.bin"]], to: "/")
            }
        }
        #expect((failure == 0) == isTaken)
        guard isTaken else { return }
        let sent = probe.data.withLock { $0 }
        #expect(zip(sent, sent.dropFirst()).allSatisfy { $1.offset == $0.offset + $0.bytes.count })
        #expect(sent.flatMap(\.bytes).elementsEqual(firmware + [UInt8](zeros: 64)))
    }

    @Test(.enabled(if: LoopDevice.isAvailable))
    func `A command knows a board as a mount does, and takes no image for one`() throws {
        let scratch = try Scratch()
        let said = try scratch.sh(
            "mkdir in; touch in/boot_out.txt; seq 999 >code.py; swiftfat format v.img -s 2M --from in; swiftfat put v.img code.py /"
        )
        #expect(!said.contains("board"))
        let loop = try LoopDevice(on: "v.img", in: scratch)
        #expect(try scratch.sh("swiftfat put \(loop.path) code.py a.py").contains("a CircuitPython board"))
        #expect(try scratch.sh("swiftfat put \(loop.path) code.py b.py --board none") == "")
        #expect(try scratch.sh("swiftfat put \(loop.path) code.py c.py --board uf2").contains("a UF2 board"))
        try scratch.sh("fsck.vfat -n v.img; for name in a b c; do mtype -i v.img ::$name.py | cmp - code.py; done")
    }
}
