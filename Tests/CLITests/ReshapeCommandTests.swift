import TestSupport
import Testing

/// `resize`, `defragment` and `sort` as commands: tables, images, nodes and refusals.
struct ReshapeCommandTests {
    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    /// A disk of 20 MiB whose first partition has 4 MiB of FAT16 with the file `a`.
    private func makeDisk(_ label: String, more: String = "") throws {
        try scratch.sh(
            """
            truncate -s 20M d.img; printf '2048,8192,\(label == "gpt" ? "U" : "4")\\n\(more)' | sfdisk -q --label \(label) d.img
            mkfs.vfat -F16 -s1 --offset 2048 d.img 4096; seq 50000 >a; mcopy -i d.img@@1M a ::
            """)
    }

    private func sectors(ofPartition number: Int) throws -> String {
        try scratch.sh("sfdisk --dump d.img | sed -n 's/^d.img\(number) .*size= *\\([0-9]*\\).*/\\1/p'")
    }

    @Test(arguments: ["dos", "gpt"]) func `An image grows and shrinks with its last partition`(label: String) throws {
        try makeDisk(label)
        #expect(try scratch.sh("swiftfat info d.img").contains("`swiftfat resize` grows it"))
        for (size, count) in [("30M", 61440), ("5M", 10240)] {
            try scratch.sh(
                "swiftfat resize d.img --size \(size); mtype -i d.img@@1M ::a | cmp - a; swiftfat check d.img")
            #expect(try sectors(ofPartition: 1) == "\(count)")
            #expect(try scratch.sh("stat -c %s d.img") == "\((2048 + count + (label == "gpt" ? 33 : 0)) * 512)")
            #expect(try scratch.sh("sfdisk --verify d.img").contains("No errors detected"))
        }
    }

    @Test func `An image that has data after its last partition keeps it`() throws {
        try makeDisk("dos")
        try scratch.sh("echo firmware | dd of=d.img bs=1M seek=12 conv=notrunc status=none")
        #expect(try scratch.sh("swiftfat resize d.img --size min").contains("keeps its length"))
        #expect(try scratch.sh("grep -ac firmware d.img") == "1")
    }

    @Test func `A partition that grows within its image leaves that as long as it was`() throws {
        try makeDisk("gpt")
        #expect(try scratch.sh("swiftfat resize d.img --size 10M &>said; stat -c %s d.img") == "\(20 << 20)")
    }

    @Test func `A GPT of any length keeps its backup clear of the volume`() throws {
        try scratch.sh(
            """
            truncate -s 20M d.img; sgdisk -S 256 -n 1:2048:0 -t 1:0700 d.img; mkfs.vfat -F16 -s1 --offset 2048 d.img 18000
            head -c 3M /dev/urandom >a; mcopy -i d.img@@1M a ::
            for size in min 30M; do
                swiftfat resize d.img --size $size; mtype -i d.img@@1M ::a | cmp - a; sgdisk -v d.img | grep "No problems"
            done
            """)
    }

    @Test(arguments: [
        ("truncate -s 11M d.img", "--partition 1"),
        ("dd if=/dev/zero of=d.img seek=1 count=1 conv=notrunc", "--size 5M"),
        ("dd if=/dev/zero of=d.img seek=1 count=1 conv=notrunc", "--size min"),
    ])
    func `A GPT that cannot be changed safely is refused before any write`(damage: String, words: String) throws {
        try makeDisk("gpt", more: "14336,8192,L\n")
        let outcome = try scratch.run("\(damage); cp d.img old; swiftfat resize d.img \(words)")
        #expect(outcome.status == 1 && outcome.output.contains("gdisk can put it right"), "\(outcome.output)")
        try scratch.sh("cmp d.img old")
    }

    @Test func `A volume stops short of what its own boot sector lists, and at an offset of any data`() throws {
        try scratch.sh(
            """
            truncate -s 20M d.img; mkfs.vfat -F16 -s1 --mbr=y d.img 4096
            printf '\\0\\0\\0\\0\\203\\0\\0\\0\\0\\120\\0\\0\\0\\10\\0\\0' | dd of=d.img bs=1 seek=462 conv=notrunc
            swiftfat resize d.img; swiftfat info d.img | grep 'Size *10 MiB'
            mkfs.vfat -C one 1024; (head -c 1M /dev/zero; cat one one) >two.img
            """)
        #expect(try sectors(ofPartition: 1) == "20480")
        #expect(try scratch.run("swiftfat resize two.img --offset 1M -s 1500K").output.contains("other data follows"))
    }

    @Test func `A dry run names the partition and the boot loader's file that would change`() throws {
        try makeDisk("dos")
        let said = try scratch.sh("mattrib -i d.img@@1M +s ::a; swiftfat resize d.img --dry-run")
        #expect(said.contains("partition 1 would go from 4 MiB to 19 MiB") && said.contains("/a is in the way"))
        try scratch.sh("swiftfat resize d.img --type fat32 --size min; mtype -i d.img@@1M ::a | cmp - a")
    }

    @Test func `A logical partition grows up to the next one's table, and no further`() throws {
        try scratch.sh(
            """
            truncate -s 20M d.img; printf '2048,30000,5\\n4096,8192,4\\n22528,2048,83\\n' | sfdisk -q d.img
            mkfs.vfat -F16 -s1 --offset 4096 d.img 4096; swiftfat resize d.img; swiftfat check d.img
            """)
        #expect(try [sectors(ofPartition: 5), sectors(ofPartition: 6)] == ["16384", "2048"])
        #expect(try scratch.run("swiftfat resize d.img --size 12M").output.contains("room for only 8388608 bytes"))
    }

    @Test func `A change of type reaches the partition table`() throws {
        try makeDisk("dos")
        try scratch.sh("swiftfat resize d.img --size 40M --type fat32; mtype -i d.img@@1M ::a | cmp - a")
        #expect(try scratch.sh("sfdisk --part-type d.img 1").hasSuffix("c"))
    }

    @Test(.enabled(if: LoopDevice.isAvailable, "needs root and loop devices"))
    func `The kernel learns the new length while another partition is mounted, and a mounted volume is refused`() throws
    {
        try makeDisk("gpt", more: "30720,8192,L\\n")
        try scratch.sh(
            """
            disk=$(losetup --find --show d.img); trap 'umount -q m || true; losetup -d $disk' EXIT; partx -a $disk
            for n in 1 2; do [[ -e ${disk}p$n ]] || mknod p$n b $(tr : ' ' </sys/class/block/${disk#/dev/}p$n/dev); done
            node() { [[ -e ${disk}p$1 ]] && echo ${disk}p$1 || echo p$1; }
            mkdir m; mkfs.vfat $(node 2); swiftfat mount $(node 2) m
            swiftfat resize $disk --partition 1; [[ $(blockdev --getsz $(node 1)) == 28672 ]]
            mtype -i $(node 1) ::a | cmp - a
            if swiftfat sort $(node 2) 2>said; then false; fi; grep -q "Unmount it first" said; swiftfat unmount m
            """)
    }

    @Test func `A dry run, and a refusal, change nothing`() throws {
        try scratch.sh(
            "mkfs.vfat -C -F16 -s1 v.img 4096; seq 9999 >b; mcopy -i v.img b ::; mcopy -i v.img b ::a; cp v.img old")
        #expect(try scratch.sh("swiftfat resize v.img -n -s 20M").contains("would go from 4 MiB to 20 MiB"))
        #expect(try scratch.sh("swiftfat sort v.img --dry-run") == "v.img: would sort 1 folder.")
        let refusals = [
            "resize v.img -s 1M": "nearest size", "resize v.img -s 90M": "--type fat32",
            "resize v.img -s big": "or min",
            "resize v.img -t fat32": "nearest size", "resize v.img -t exfat": "new volume",
            "sort v.img a": "Name its folder",
            "defragment v.img nothing": "no such file", "resize v.img --offset 0": "Give --size",
        ]
        for (words, part) in refusals {
            let outcome = try scratch.run("swiftfat \(words)")
            #expect(outcome.status != 0 && outcome.output.contains(part), "\(words): \(outcome.output)")
        }
        try scratch.sh("cmp v.img old")
    }

    @Test func `ls counts pieces, and a system file is joined only if it is named`() throws {
        try scratch.sh(
            """
            mkfs.vfat -C -s1 v.img 1024; seq 100 >small; seq 999 >large
            for name in 1 2 3 4; do mcopy -i v.img small ::$name; done
            mdel -i v.img ::1; mcopy -i v.img large ::game; mdel -i v.img ::3; mcopy -i v.img large ::loader
            mattrib -i v.img +s ::loader
            """)
        #expect(try scratch.sh("swiftfat ls -l v.img game").hasPrefix("----a:2       3888 "))
        #expect(try scratch.sh("swiftfat defragment v.img").contains("/loader stays in pieces"))
        #expect(try scratch.sh("swiftfat ls --json v.img | grep -o '\"pieces\":[0-9]' | tr -dc 0-9") == "1121")
        try scratch.sh("swiftfat defragment v.img LOADER; mtype -i v.img ::loader | cmp - large")
        #expect(try scratch.sh("swiftfat defragment v.img") == "v.img: no file is in pieces.")
    }
}
