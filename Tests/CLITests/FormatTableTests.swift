import TestSupport
import Testing

/// The tables that `format` writes, and the types that it corrects in those of others.
struct FormatTableTests {
    private static let basicData = "EBD0A0A2-B9E5-4433-87C0-68B6B72699C7"
    private static let efiSystem = "C12A7328-F81F-11D2-BA4B-00A0C93EC93B"
    private static let linux = "0FC63DAF-8483-4772-8E79-3D69D8477DE4"
    private static let bootLoader = "BC13C2FF-59E6-4262-A352-B275FD6F7172"

    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    private func type(of number: Int = 1, on disk: String = "d.img") throws -> String {
        try scratch.sh("sfdisk --part-type \(disk) \(number) | tr -d ' '")
    }

    private func expectSoundGPT(_ disk: String = "d.img", sourceLocation: SourceLocation = #_sourceLocation) throws {
        let report = try scratch.sh("sfdisk --verify \(disk); sgdisk -v \(disk)")
        #expect(report.contains("No errors") && report.contains("No problems"), sourceLocation: sourceLocation)
        // sgdisk warns of the gap in every table that sfdisk has made.
        #expect(
            !report.contains(/Caution|Warning(?!: There is a gap)|corrupt|mismatch/), "\(report)",
            sourceLocation: sourceLocation)
    }

    @Test(arguments: ["256K", "2M", "10000K", "64M", "5G", "3T"])
    func `A GPT satisfies sfdisk and sgdisk, and its volume is found`(size: String) throws {
        try scratch.sh("swiftfat format d.img -s \(size) --table gpt -L INSIDE; swiftfat check d.img")
        try expectSoundGPT()
        #expect(try type() == Self.basicData)
        let start = "$((512 * $(partx -g -o START d.img)))"
        #expect(try scratch.sh("blkid -p -O \(start) -o value -s LABEL d.img") == "INSIDE")
    }

    @Test(.enabled(if: LoopDevice.isAvailable))
    func `A GPT for 4096-byte sectors is sound on such a disk, and its partition keeps them`() throws {
        try scratch.sh("swiftfat format d.img -s 300M --table gpt --sector-size 4096")
        try scratch.sh("swiftfat format d.img --partition 1 --esp --force")
        #expect(try scratch.sh("swiftfat info d.img").contains("4096 bytes"))
        let loop = try LoopDevice(on: "d.img", in: scratch, options: "--sector-size 4096")
        try expectSoundGPT(loop.path)
        #expect(try type(on: loop.path) == Self.efiSystem)
    }

    @Test(arguments: [
        ("-s 64M", efiSystem, "FAT32"), ("-s 64G", efiSystem, "FAT32"), ("-s 16M", efiSystem, "FAT16"),
        ("-s 64M -t fat16", efiSystem, "FAT16"), ("-s 64M --table mbr", "ef", "FAT32"),
    ])
    func `An EFI system partition is marked, and is FAT32 if that fits`(request: String, code: String, format: String)
        throws
    {
        #expect(try scratch.sh("swiftfat format d.img --esp \(request)").contains(format))
        #expect(try type() == code)
    }

    @Test(arguments: [
        ("dos", "83", "-t fat32", "c"), ("dos", "c", "-t exfat", "7"), ("dos", "7", "-t fat16", "6"),
        ("dos", "c", "-t fat12", "1"), ("dos", "17", "-t fat32", "1c"), ("dos", "c", "--esp", "ef"),
        ("dos", "ef", "-t exfat", "7"), ("dos", "b", "-t fat32", "b"), ("dos", "e", "-t fat16", "e"),
        ("dos", "1b", "-t fat32", "1b"), ("dos", "ef", "-t fat16", "ef"), ("dos", "ea", "-t fat32", "ea"),
        ("gpt", linux, "", basicData), ("gpt", basicData, "--esp", efiSystem), ("gpt", efiSystem, "", efiSystem),
        ("gpt", bootLoader, "", bootLoader),
    ])
    func `A type that contradicts the new volume is corrected, with a word`(
        table: String, old: String, request: String, new: String
    ) throws {
        let number = table == "dos" ? 6 : 2
        let layout = table == "dos" ? #",,5\n,4M\n,40M,\#(old)\n"# : #",4M\n,40M,\#(old)\n"#
        let said = try scratch.sh(
            """
            truncate -s 50M d.img; printf '\(layout)' | sfdisk -q --label \(table) d.img; cp d.img wanted
            swiftfat format d.img --partition \(number) \(request)
            """)
        #expect(said.contains("changed the type of partition \(number)") == (old != new), "\(said)")
        try scratch.sh("sfdisk -q --part-type wanted \(number) \(new); sfdisk -d wanted | sed s/wanted/d.img/ >dump")
        #expect(try scratch.sh("sfdisk -d d.img") == scratch.sh("cat dump"))
        if table == "gpt" { try expectSoundGPT() }
    }

    @Test func `Partitions that are formatted at the same time all get their types`() throws {
        try scratch.sh(
            """
            truncate -s 20M d.img; for n in {1..8}; do echo ,2M; done | sfdisk -q --label gpt d.img
            seq 8 | xargs -P8 -n1 swiftfat format d.img --partition
            """)
        #expect(try scratch.sh("sfdisk -d d.img | grep -c \(Self.basicData)") == "8")
        try expectSoundGPT()
    }

    @Test func `A GPT with a damaged copy is left alone, and the command for it is named`() throws {
        try scratch.sh(
            "truncate -s 8M d.img; echo ,4M | sfdisk -q --label gpt d.img; truncate -s 7M d.img; cp d.img old")
        #expect(try scratch.sh("swiftfat format d.img --partition 1").contains("sfdisk --part-type"))
        #expect(try scratch.run("swiftfat format d.img --partition 1 --esp --force").status == 1)
        try scratch.sh("cmp -n 1M d.img old")
    }

    @Test(.enabled(if: LoopDevice.isAvailable), arguments: [("dos", "c", "ef"), ("gpt", basicData, efiSystem)])
    func `The type is corrected through a partition's own node, and through its disk`(
        table: String, plain: String, efi: String
    ) throws {
        try scratch.sh("truncate -s 50M d.img; printf ',40M\\n,4M\\n' | sfdisk -q --label \(table) d.img")
        let (loop, other) = (try LoopDevice(on: "d.img", in: scratch, options: "--partscan"), try type(of: 2))
        let said = try scratch.sh("partx --update \(loop.path); swiftfat format \(loop.path)p1 -t fat32")
        #expect(try said.contains("changed the type of partition 1") && type() == plain, "\(said)")
        #expect(try !scratch.sh("swiftfat format \(loop.path)p1 -t fat32 --force").contains("type"))
        try scratch.sh("swiftfat format \(loop.path) --partition 1 --esp --force")
        #expect(try type() == efi && type(of: 2) == other)
        if table == "gpt" { try expectSoundGPT() }
    }

    @Test func `Info tells of the room that a volume does not use`() throws {
        #expect(try !scratch.sh("swiftfat format v.img -s 2G; swiftfat info v.img").contains("Unused"))
        try scratch.sh("swiftfat format v.img -s 8M --force; truncate -s 20M v.img")
        #expect(try scratch.sh("swiftfat info v.img").contains("12 MiB: the device is larger"))
        #expect(try scratch.sh("swiftfat info v.img --json").contains(/"unusedBytes" ?: ?12582912/))

        #expect(try !scratch.sh("swiftfat format d.img -s 20M --table gpt; swiftfat info d.img").contains("Unused"))
        try scratch.sh("swiftfat format d.img -s 20M --table mbr --force; truncate -s 30M d.img")
        #expect(try scratch.sh("swiftfat info d.img").contains("10 MiB of the disk"))
        try scratch.sh("echo ,+ | sfdisk -q -N 1 d.img")
        #expect(try scratch.sh("swiftfat info d.img").contains("the partition is larger"))
    }
}
