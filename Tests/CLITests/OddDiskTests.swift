import TestSupport
import Testing

/// Disks that are not as a specification or a habit has them.
struct OddDiskTests {
    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    /// An image of 24 MiB whose MBR counts in `unit`, with partitions from 1 to 8 MiB and from there to the end.
    private func makeDisk(unit: Int) throws {
        let sectors = (1 << 20) / unit
        try scratch.sh(
            """
            truncate -s 24M d.img
            printf 'o\\nn\\np\\n1\\n\(sectors)\\n\(8 * sectors - 1)\\nn\\np\\n2\\n\(8 * sectors)\\n\\nw\\n' | fdisk -b \(unit) d.img
            """)
    }

    @Test(arguments: [1024, 2048, 4096], ["mkfs.vfat -S $unit", "mkfs.ext4 -q"])
    func `What a partition holds tells in which sectors the table counts`(unit: Int, mkfs: String) throws {
        try makeDisk(unit: unit)
        try scratch.sh(
            """
            unit=\(unit); truncate -s 7M p.img; \(mkfs) p.img; dd if=p.img of=d.img bs=1M seek=1 conv=notrunc
            """)
        // In sectors of 512 bytes, the second partition would start where the first does in those of 4096.
        if unit == 4096, mkfs.contains("ext4") {
            return try scratch.expectRefusal("format d.img --partition 2 --force", "512 or 4096")
        }
        try scratch.expectRefusal("format d.img --partition 2 --sector-size 512 --force", "sectors of \(unit) bytes")
        try scratch.sh(
            """
            swiftfat format d.img --partition 2 -L SECOND; cmp -i 1M:0 -n 7M d.img p.img
            seq 900 >a; swiftfat put d.img a / --partition 2; mtype -i d.img@@8M ::a | cmp - a
            """)
        #expect(try scratch.sh("swiftfat info d.img --partition 2").contains("\(unit) bytes"))
        #expect(try scratch.sh("od -An -tx1 -j466 -N1 d.img") == (unit == 4096 ? " 01" : " 04"))
    }

    @Test(arguments: [1024, 2048, 4096])
    func `A table whose sector size nothing shows is not formatted by a guess`(unit: Int) throws {
        try makeDisk(unit: unit)
        try scratch.sh("head -c 7M /dev/urandom >raw; dd if=raw of=d.img bs=1M seek=1 conv=notrunc")
        try scratch.expectRefusal("format d.img --partition 2 --force", "--sector-size")
        try scratch.sh(
            "swiftfat format d.img --partition 2 --sector-size \(unit); cmp -i 1M:0 -n 7M d.img raw; mdir -i d.img@@8M ::"
        )
    }

    @Test func `A small partition on a large blank image is taken as fdisk meant it`() throws {
        try scratch.sh("truncate -s 200M d.img; printf ',4M\\n,4M\\n' | sfdisk -q d.img")
        try scratch.sh("swiftfat format d.img --partition 2; mdir -i d.img@@5M ::")
    }

    @Test(arguments: [
        "-s 2G", "-s 4G -t fat16", "-s 33554944", "-s 700G -t fat32", "-s 300G -t fat32", "-s 2T -t fat32",
    ])
    func `An MBR's partition is just as long as its volume`(request: String) throws {
        let counts = try scratch.sh(
            """
            swiftfat format d.img --table mbr \(request) >/dev/null; read -r start count < <(partx -g -o START,SECTORS d.img)
            echo $count; minfo -i d.img@@$((512 * start)) :: | sed -nE 's/^(small|big) size: ([1-9][0-9]*).*/\\2/p'
            """
        ).split(separator: "\n")
        #expect(counts.count == 2 && counts[0] == counts[1])
    }

    @Test(arguments: ["2G fat16", "257M fat16", "1028M fat16", "4G fat16", "32M fat12", "128M fat12"])
    func `A volume fills a partition that is just past a limit of its type`(request: String) throws {
        try scratch.sh(
            """
            read -r size type <<<'\(request)'; truncate -s 5G d.img; echo ,$size | sfdisk -q d.img
            swiftfat format d.img --partition 1 --sector-size 512 -t $type
            dd if=d.img of=v.img bs=1M skip=1 count=12 conv=sparse; truncate -s $size v.img
            seq 5000 >a; mcopy -i v.img a ::; mtype -i v.img ::a | cmp - a; fsck.vfat -n v.img
            """)
        #expect(try scratch.sh("swiftfat info d.img --json").contains(/"unusedBytes" ?: ?0/))
    }

    @Test func `A partition that lies over its own table is not formatted`() throws {
        try scratch.sh(
            """
            truncate -s 8M d.img; printf ',,5\\n,2M\\n,2M\\n' | sfdisk -q d.img
            printf '\\1\\20' | dd of=d.img bs=1 seek=$((2048 * 512 + 458)) conv=notrunc
            """)
        try scratch.expectRefusal("format d.img --partition 5 --force", "overlaps the partition table")
    }

    @Test func `Both tables of a hybrid disk get the new type`() throws {
        try scratch.sh(
            """
            truncate -s 8M d.img; sgdisk -n 1:2048:+2M -n 2:0:+2M -t 2:8300 d.img; sgdisk -h 2 d.img
            swiftfat format d.img --partition 2
            """)
        #expect(try scratch.sh("sfdisk --part-type d.img 2").hasPrefix("EBD0A0A2"))
        #expect(try scratch.sh("od -An -tx1 -j450 -N1 d.img; od -An -tx1 -j466 -N1 d.img") == " ee\n 01")
    }

    @Test(arguments: [("gpt", "C12A7328-F81F-11D2-BA4B-00A0C93EC93B"), ("dos", "ef"), ("dos", "c"), ("dos", "e")])
    func `An old exFAT volume does not outrank a type that promises FAT`(table: String, type: String) throws {
        try scratch.sh(
            """
            truncate -s 50M d.img; echo 1MiB, | sfdisk -q -X \(table) d.img; swiftfat format d.img --partition 1 -t exfat
            sfdisk -q --part-type d.img 1 \(type); swiftfat format d.img --partition 1 --force
            """)
        #expect(try scratch.sh("blkid -p -O 1M -o value -s TYPE d.img") == "vfat")
        #expect(try scratch.sh("sfdisk --part-type d.img 1 | tr -d ' '") == type)
    }

    @Test func `A partition keeps its type and its label where it can`() throws {
        func format(_ flags: String) throws -> String {
            try scratch.sh("swiftfat format d.img --partition 1 --force \(flags) >/dev/null 2>&1")
            return try scratch.sh("blkid -p -O 1M -o value -s VERSION -s LABEL d.img").split(separator: "\n").joined(
                separator: " ")
        }
        try scratch.sh(
            """
            truncate -s 50M d.img; echo , | sfdisk -q d.img; mkfs.vfat -F32 -n system-boot --offset 2048 d.img 50176
            mkdir in; echo 1 >in/config.txt
            """)
        #expect(try format("") == "system-boot FAT32")
        #expect(try format("--from in") == "system-boot FAT32")
        #expect(try format("--cluster-size 4K") == "system-boot FAT16")
        #expect(try format("-t fat32 -L ''") == "FAT32")
        try scratch.sh("swiftfat format d.img --partition 1 --force -t exfat -L 写真")
        #expect(
            try scratch.sh("swiftfat format d.img --partition 1 --force -t fat16").contains("cannot keep the label 写真"))
    }

    @Test(arguments: ["-s 30M --table mbr", "-s 8G --table mbr", "-s 200G --table mbr", "-s 3G --table gpt"])
    func `A card without its table is read, and neither changed nor formatted`(request: String) throws {
        try scratch.sh(
            """
            mkdir in; seq 900 >in/a; swiftfat format d.img \(request) --from in; dd if=/dev/zero of=d.img count=1 conv=notrunc
            swiftfat get d.img a copy; cmp copy in/a
            """)
        #expect(try scratch.sh("swiftfat ls d.img").contains("no partition table"))
        #expect(try scratch.run("swiftfat rm d.img a").output.contains("check --repair"))
        #expect(try scratch.run("swiftfat format d.img").output.contains("lost its partition table"))
        try scratch.sh("swiftfat get d.img a - 2>/dev/null | cmp - in/a")
        #expect(try scratch.run("XDG_STATE_HOME=$PWD swiftfat check --repair d.img").status == 1)
        try scratch.sh("blkid -p -O $((512 * $(partx -g -o START d.img))) d.img | grep fat")
        #expect(try scratch.sh("swiftfat ls d.img") == "a")
    }

    @Test(arguments: ["-s 30M", "-s 30M --table gpt"])
    func `A volume without its boot sector is called so, and never advised to be formatted`(request: String) throws {
        try scratch.sh(
            "swiftfat format d.img \(request); dd if=/dev/zero of=d.img count=1 conv=notrunc seek=\(request.contains("gpt") ? 2048 : 0)"
        )
        try scratch.expectRefusal("ls d.img", "boot sector is lost")
        try scratch.expectRefusal(
            "format d.img" + (request.contains("gpt") ? " --partition 1" : ""), "lost its boot sector")
    }

    @Test func `What a failed format leaves is not taken for a volume to be repaired`() throws {
        try scratch.sh("mkdir in; seq 2000000 >in/a; ln -s /proc/self/status in/grows; truncate -s 30M d.img")
        #expect(try scratch.run("swiftfat format d.img --from in").status == 1)
        #expect(try scratch.run("grep -qa 90000 d.img && swiftfat ls d.img").output.contains("no FAT or exFAT volume"))
    }

    @Test func `A large card whose first mebibytes are blank is not taken for empty`() throws {
        try scratch.sh("swiftfat format d.img -s 100G --table mbr; fallocate -p -o 0 -l 20M d.img")
        #expect(try scratch.run("swiftfat format d.img").output.contains("holds data"))
    }
}
