import FATDisk
import FATSupport
import TestSupport
import Testing

struct PartitionResizingTests {
    /// The array of the second lies where a boot loader has made it go.
    @Test(arguments: ["", "-j 64"], [6, 3])
    func `After any cut a GPT has a sound primary copy, and the same call finishes it`(flags: String, end: Int) throws {
        let scratch = try Scratch()
        try scratch.sh("truncate -s 6M d.img; sgdisk \(flags) -n 1:2048:+3M d.img; truncate -s 8M d.img")
        let device = PowerCutDevice(over: try scratch.image("d.img"))
        func setEnd(on device: any BlockDevice) throws {
            let table = try #require(try PartitionTable(on: device))
            try table.setEnd(
                of: table.partitions[0], to: end * mebibyte, on: device, diskSize: (end + 2) * mebibyte,
                isRehearsal: false)
        }
        func table(on device: any BlockDevice) throws -> [UInt8] {
            try device.bytes(in: 0..<64 * kibibyte) + device.bytes(in: (0..<(end + 2) * mebibyte).suffix(33 * 512))
        }
        try setEnd(on: device)
        let wanted = try table(on: device)
        try device.forEachCut(limit: 12) { cut, _ in
            let found = try #require(try PartitionTable(on: cut))
            #expect([4, end].contains(found.partitions[0].range.upperBound / mebibyte))
            // Only a primary copy says that its own sectors end there.
            #expect(found.ownRanges[0] == 0..<1024)
            try setEnd(on: cut)
            let isFinished = try table(on: cut)[...].matches(wanted[...])
            #expect(isFinished)
        }
    }
}
