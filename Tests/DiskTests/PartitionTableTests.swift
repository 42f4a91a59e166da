import FATDisk
import FATSupport
import TestSupport
import Testing

struct PartitionTableTests {
    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    private func partition(_ script: String) throws {
        try scratch.sh("truncate -s 32M d.img; echo '\(script)' | sfdisk -q d.img")
    }

    /// Each partition as "number start length", in sectors of 512 bytes.
    private func listing(_ device: (any BlockDevice)? = nil) throws -> [String]? {
        try PartitionTable(on: device ?? scratch.image("d.img"))?.partitions
            .map { "\($0.number) \($0.range.lowerBound / 512) \($0.range.count / 512)" }
    }

    private func patch(_ bytes: [UInt8], at offset: Int) throws {
        let image = try scratch.image("d.img")
        var sector = try image.bytes(in: Range(start: offset.roundedDown(to: 512), count: 512))
        sector.put(bytes, at: offset % 512)
        try image.write(sector, at: offset.roundedDown(to: 512))
    }

    private static let chain = """
        d2 : start=2048, size=2048, type=c
        d4 : start=4096, size=40960, type=5
        d5 : start=6144, size=2048, type=7
        d6 : start=10240, size=4096, type=6
        """
    private static let chainListing = ["2 2048 2048", "5 6144 2048", "6 10240 4096"]
    private static let gpt = "label: gpt\nd1 : start=2048, size=2048\nd7 : start=8192, size=4096"
    private static let gptListing = ["1 2048 2048", "7 8192 4096"]

    @Test func `Primaries keep their slots, and logicals count from five`() throws {
        try partition(Self.chain)
        #expect(try listing() == Self.chainListing)
    }

    @Test func `A chain that loops lists each partition once, and junk in its last slots is ignored`() throws {
        try partition(Self.chain)
        try patch([0, 0, 0, 0, 0x05, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0], at: 8192 * 512 + 462)
        try patch(Array("junk that a DOS.".utf8), at: 4096 * 512 + 494)
        #expect(try listing() == Self.chainListing)
    }

    @Test func `A sector with a bad status byte is no table`() throws {
        try partition(Self.chain)
        try patch([0x41], at: 446)
        #expect(try listing() == nil)
    }

    @Test func `A GPT keeps its gaps, and wins over a hybrid MBR`() throws {
        try partition(Self.gpt)
        try patch([0, 0, 0, 0, 0x0C, 0, 0, 0, 0, 8, 0, 0, 0, 1, 0, 0], at: 462)
        #expect(try listing() == Self.gptListing)
    }

    @Test(arguments: [512 + 60, 1024 + 33])
    func `The backup GPT stands in for a bad header or array, until it is bad too`(offset: Int) throws {
        try partition(Self.gpt)
        try patch([0x5A, 0xA5], at: offset)
        #expect(try listing() == Self.gptListing)
        try patch([0x5A, 0xA5], at: 32 * mebibyte - 512 + 60)
        #expect(#expect(throws: VolumeError.self) { try listing() }?.context.contains("both copies") == true)
    }

    @Test func `The image of a GPT disk with 4096-byte sectors is read in those`() throws {
        try scratch.sh(#"truncate -s 32M d.img; printf 'g\nn\n3\n256\n511\nw\n' | fdisk -b 4096 d.img"#)
        #expect(try listing() == ["3 2048 2048"])
    }

    @Test func `Random entries never trap or give a number past Linux's last`() throws {
        var random = SeededRandom(seed: 7)
        for _ in 0..<200 {
            let device = MemoryDevice(size: 8 * 512)
            for number in 0..<8 {
                var sector = [UInt8](zeros: 510) + [0x55, 0xAA]
                for entry in stride(from: 446, to: 510, by: 16) {
                    sector[entry + 4] = [0x05, 0x0F, 0x0C].randomElement(using: &random)!
                    for field in [8, 12] {
                        sector[at: entry + field, as: UInt32.self] = [0, 1, 2, 3, .max].randomElement(using: &random)!
                    }
                }
                try device.write(sector, at: number * 512)
            }
            let numbers = try PartitionTable(on: device)?.partitions.map(\.number) ?? []
            #expect(numbers.allSatisfy { $0 <= 255 } && Set(numbers).count == numbers.count)
        }
    }

    @Test func `The mount table undoes escapes, and skips optional fields and bad lines`() {
        let table = MountTable(
            parsing: #"""
                nonsense
                40 1 0:51 / /media/MY\040DISK rw,nosuid shared:1 master:2 - fuse.swiftfat /a\134b.img ro,user_id=0
                41 1 8:17 / /mnt ro - vfat  rw
                """#)
        #expect(table.entries.map(\.mountPoint) == ["/media/MY DISK", "/mnt"])
        #expect(table.entries.map(\.source) == [#"/a\b.img"#, ""])
        #expect(table.entries.map(\.device.description) == ["0:51", "8:17"])
        #expect(table.entries.map(\.isOurs) == [true, false])
        #expect(table.entries.map(\.isReadOnly) == [true, false])
        #expect(MountTable().entries.contains { $0.mountPoint == "/proc" })
    }
}
