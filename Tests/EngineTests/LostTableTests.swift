import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATUpkeep

struct LostTableTests {
    /// Makes a FAT volume of `$2` KiB at sector `$1`.
    private static let volume = "volume() { mkfs.vfat -h $1 --offset $1 d.img $2; }; truncate -s 16M d.img\n"

    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    private func lost(after script: String) throws -> LostTable? {
        try scratch.sh(Self.volume + script)
        return try LostTable(on: scratch.image("d.img"))
    }

    @Test(arguments: [
        ("volume 63 8000", "63 16000"), ("volume 135 8000", "135 16000"),
        ("volume 2048 4096; volume 12288 2048", "2048 8192 12288 4096"),
        ("volume 8192 8192; head -c 512 /dev/urandom | dd of=d.img conv=notrunc", "8192 16384"),
        ("volume 2048 4096; tr '\\0' '\\377' </dev/zero | dd of=d.img count=1 conv=notrunc || true", "2048 8192"),
        ("printf ',4M\\n,6M\\n' | sfdisk -q d.img; volume 2048 4096; wipefs -af d.img", "2048 8192 10240 12288"),
    ])
    func `The MBR that is put back lists what was there`(script: String, listing: String) throws {
        let table = try #require(try lost(after: script))
        #expect(table.obstacle == nil)
        try table.write(to: scratch.image("d.img"))
        #expect(try scratch.sh("echo $(partx -g -o START,SECTORS d.img)") == listing)
        #expect(try LostTable(on: scratch.image("d.img")) == nil)
    }

    @Test(arguments: [1, 2048])
    func `A GPT comes back from either copy as it was, and whole after any cut`(lostSectors: Int) throws {
        let table = try #require(
            try lost(
                after: """
                    printf ',4M\\n,6M\\n' | sfdisk -q -X gpt d.img; volume 2048 4096; sfdisk -d d.img >dump
                    dd if=/dev/zero of=d.img count=\(lostSectors) conv=notrunc
                    """))
        let device = PowerCutDevice(over: try scratch.image("d.img"))
        try table.write(to: device)
        try device.forEachCut(limit: 3) { cut, _ in
            let found = try VolumeLocation(on: cut, partition: nil)
            #expect(found.range == mebibyte..<5 * mebibyte)
        }
        try table.write(to: scratch.image("d.img"))
        try scratch.sh("sfdisk -d d.img 2>&1 | cmp - dump")
    }

    @Test(arguments: [
        ("volume 2048 4096; head -c 200K /dev/urandom | dd of=d.img conv=notrunc", "firmware"),
        ("mkfs.vfat -h 0 --offset 8 d.img 2048", "ever had a table"),
        ("volume 2048 4096; mkfs.ext4 -qF -E offset=5242880 d.img 8M", "an ext4 volume"),
        ("volume 2048 2048; mkfs.ext4 -qF -E offset=11534336 d.img 4M", "offset 11534336 there is also an ext4"),
        ("volume 2048 2048; volume 6144 2048; fallocate -p -o 3146240 -l 1M d.img", "also a FAT or exFAT volume"),
        ("volume 2048 8192; truncate -s 6M d.img", "ends before"),
    ])
    func `No table is written where it could harm or mislead`(script: String, reason: String) throws {
        #expect(try lost(after: script)?.obstacle?.contains(reason) == true)
    }

    @Test(arguments: [
        "volume 63 16000; volume 2048 8192",
        "volume 0 16384; volume 2048 8192; dd if=/dev/zero of=d.img count=1 conv=notrunc",
    ])
    func `Of an old volume and a new one in its place, neither is chosen`(script: String) throws {
        #expect(#expect(throws: VolumeError.self) { try lost(after: script) }?.remedy?.contains("--offset") == true)
    }

    @Test func `A repair names the part of the disk that its table leaves out`() throws {
        #expect(try lost(after: "volume 2048 4096")?.repair.contains("the last 11 MiB") == true)
    }

    @Test func `The ghost of a volume within another file system is not found`() throws {
        #expect(try lost(after: "mkfs.ext4 -q d.img; volume 8192 4096") == nil)
    }

    @Test func `A card whose first sector cannot be read gives up its volume`() throws {
        try scratch.sh(Self.volume + "echo , | sfdisk -q d.img; volume 2048 4096")
        let device = PowerCutDevice(over: try scratch.image("d.img"))
        device.failReads(in: 0..<512)
        #expect(try VolumeLocation(on: device, partition: nil).range == mebibyte..<5 * mebibyte)
    }

    @Test(arguments: [1, 16_380])
    func `A partition that lies over either copy of its GPT is not formatted`(sector: Int) throws {
        let device = MemoryDevice(size: 8 * mebibyte)
        let identity = Identity(derivedFrom: [])
        let range = sector == 1 ? 512..<mebibyte : mebibyte..<sector * 512
        try PartitionTable.write(to: device, sectorSize: 512, partition: range, type: .gpt(GUID(1)), identity: identity)
        let target = FormatTarget(partition: 1, offset: nil, size: nil, sectorSize: nil)
        let error = #expect(throws: VolumeError.self) { try target.location(on: device) }
        #expect(error?.context == "partition 1 overlaps the partition table")
    }
}
