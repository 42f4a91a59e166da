import TestSupport
import Testing

/// The command lines that scripts have for dosfstools and exfatprogs.
struct DialectTests {
    private let scratch: Scratch

    init() throws {
        scratch = try Scratch()
        try scratch.sh(#"for name in fsck mkfs; do ln -s "$(command -v swiftfat)" $name.swiftfat; done"#)
    }

    /// Such as "FAT32 CARD 512 4096": the kind, the label if any, and the sizes of a sector and a cluster.
    private func shape(of image: String, at offset: Int = 0) throws -> String {
        try scratch.sh(
            """
            eval "$(blkid -p -O \(offset) -o export \(image))"; [ $TYPE = vfat ] || VERSION=exFAT
            echo $VERSION ${LABEL-} $(swiftfat info --json --offset \(offset) \(image) |
                sed -nE 's/.*"(sector|cluster)Size" *: *([0-9]+).*/\\2/p' | sort -n)
            """)
    }

    @Test(arguments: [
        "-F 32 -s 1 -n CARD", "-F16 -s8 -f 2 -v -I", "-vIF 16 -S 2048 -s 2 -n 'NO NAME'",
        "-F 12 -s 128 --mbr=n --variant=Standard --codepage=850",
    ])
    func `mkfs.fat's flags give the volume that it makes`(flags: String) throws {
        try scratch.sh("./mkfs.swiftfat -C \(flags) ours 65536; mkfs.fat -C \(flags) theirs 65536; fsck.fat -n ours")
        #expect(try shape(of: "ours") == shape(of: "theirs"))
        #expect(try scratch.sh("stat -c %s ours") == "67108864")
    }

    @Test(arguments: [
        ("-c 32K -L CARD -K -v", "exFAT CARD 512 32768"), ("-F -s 4K --cluster-size=8K -P none", "exFAT 4096 8192"),
        ("--volume-label=A -c4096 --no-discard", "exFAT A 512 4096"),
    ])
    func `mkfs.exfat's flags work`(flags: String, expected: String) throws {
        #expect(try scratch.sh("truncate -s 64M v.img; ./mkfs.swiftfat -q -t exfat \(flags) v.img") == "")
        #expect(try shape(of: "v.img") == expected)
    }

    @Test(arguments: [("", 0), ("--offset 2048", 1 << 20), ("--offset=256 -S 4096", 1 << 20), ("--offset 1M", 1 << 20)])
    func `A count of blocks and an offset place the volume, and leave the rest of the image`(flags: String, at: Int)
        throws
    {
        try scratch.sh("truncate -s 8M v.img; echo end >>v.img; ./mkfs.swiftfat \(flags) v.img 4096")
        #expect(try scratch.sh("swiftfat info --json --offset \(at) v.img").contains(#/"size" ?: 4194304/#))
        #expect(try scratch.sh("tail -c +8388609 v.img") == "end")
    }

    @Test func `Only a flag that says so erases, and -C never does`() throws {
        try scratch.sh("./mkfs.swiftfat -C --invariant v.img 1440; cp v.img before")
        for line in ["-F 12 v.img", "-f 2 v.img", "-f2 v.img", "-CI v.img 1440", "-C new.img"] {
            #expect(try scratch.run("./mkfs.swiftfat \(line)").status == 1, "\(line)")
        }
        for flag in ["-f", "-F", "-I", "--force"] {
            try scratch.sh("cmp v.img before; swiftfat mkdir v.img d; ./mkfs.swiftfat --invariant \(flag) v.img")
        }
    }

    @Test(arguments: [
        "-a", "-A", "-b 6", "-c", "-D 0x80", "-f 1", "-g 2/18", "-h 63", "-l list", "-m text", "-M 0xF0", "--mbr",
        "--mbr=y", "-R 32", "--variant=atari", "--boundary-align=1M", "-U 0", "--volume-guid 0", "--pack-bitmap",
        "--full-format", "--upcase=table", "--verify-written", "-P mbr", "--bootcode-msg=text",
    ])
    func `mkfs refuses by name what it cannot do`(flag: String) throws {
        let outcome = try scratch.run("truncate -s 8M v.img; ./mkfs.swiftfat \(flag) v.img")
        #expect(outcome.status == 2 && outcome.output.hasPrefix("swiftfat: \(flag.prefix { !" =".contains($0) }) ("))
        try scratch.sh("cmp -n 8M v.img /dev/zero")
    }

    @Test(arguments: [
        ("-V", 4), ("-aV", 1), ("-a -w -v -F 0", 1), ("-p -s", 1), ("--repair", 1), ("--repair-yes --rescue", 1),
        ("--repair-auto -P", 1), ("-y --repair-no", 4), ("-ac850 --variant standard", 1), ("-at", 16), ("-ab", 16),
        ("-A", 16), ("-a -d /a", 16), ("-a -F 2", 16), ("-l", 16), ("-S", 16), ("-u /a", 16), ("-U", 16),
    ])
    func `fsck checks, repairs or refuses by name`(flags: String, status: Int32) throws {
        // This marks a free cluster as used, in the first FAT.
        try scratch.sh(
            #"mkfs.fat -C -F 16 -R 4 v.img 32768; printf '\xff\xff' | dd of=v.img bs=2 seek=1100 conv=notrunc"#)
        let outcome = try scratch.run("cp v.img before; ./fsck.swiftfat \(flags) v.img")
        #expect(outcome.status == status && outcome.output.contains("is not supported") == (status == 16))
        #expect(try scratch.run("cmp v.img before").status == (status == 1 ? 1 : 0))
    }

    @Test func `With no device, -V and -h are for the version and for help`() throws {
        #expect(try scratch.sh("./fsck.swiftfat -V") == scratch.sh("swiftfat --version"))
        #expect(try scratch.sh("./mkfs.swiftfat -h").contains("Usage: mkfs.swiftfat TARGET [BLOCKS]"))
    }
}
