import TestSupport
import Testing

struct FormatCommandTests {
    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    /// Both checkers can complain and still exit 0, so a clean run is known by having no extra line.
    private func expectClean(_ path: String = "v.img", sourceLocation: SourceLocation = #_sourceLocation) throws {
        let isExFAT = try scratch.sh("blkid -p -o value -s TYPE \(path)") == "exfat"
        let report = try scratch.sh("fsck.\(isExFAT ? "exfat" : "vfat") -n \(path)")
        #expect(report.split(separator: "\n").count == 2, "\(report)", sourceLocation: sourceLocation)
    }

    @Test(arguments: [
        "fat12 -s 64K", "fat12 -s 720K", "fat12 -s 1440K", "fat12 -s 200M", "fat12 -s 8M --sector-size 2048",
        "fat16 -s 3M", "fat16 -s 2G", "fat16 -s 4G", "fat16 -s 100M --sector-size 1024",
        "fat32 -s 34M", "fat32 -s 600M --sector-size 4096", "fat32 -s 8G --cluster-size 64K", "fat32 -s 64G",
        "exfat -s 1M", "exfat -s 64M --cluster-size 512", "exfat -s 9G --cluster-size 32M", "exfat -s 3T",
        "exfat -s 600M --sector-size 4096", "fat16 -s 64M --root-entries 4000", "fat12 -s 1440K --root-entries 16",
    ])
    func `Other tools accept a new volume, and its image is sparse`(request: String) throws {
        try scratch.sh("swiftfat format v.img --label 'MY DISK' --type \(request)")
        try expectClean()
        #expect(try scratch.sh("blkid -p -o value -s LABEL v.img") == "MY DISK")
        #expect(try Int(scratch.sh("du -k v.img | cut -f1"))! < 256)
        guard request.hasPrefix("fat") else { return }
        #expect(try scratch.sh("blkid -p -o value -s VERSION v.img") == request.prefix(5).uppercased())
        try scratch.sh("seq 5000 >a; mmd -i v.img ::d; mcopy -i v.img a ::d/a; mtype -i v.img ::d/a | cmp - a")
        try expectClean()
    }

    @Test(arguments: [160, 180, 320, 360, 720, 1200, 1440, 2880])
    func `A floppy gets the layout that mformat gives it`(kibibytes: Int) throws {
        try scratch.sh("swiftfat format v.img -s \(kibibytes)K; mformat -C -f \(kibibytes) -i m.img ::")
        // Sources differ on the root of the largest.
        try scratch.sh("cmp -i 11 -n 6 v.img m.img; cmp -i 19 -n 9 v.img m.img")
        if kibibytes < 2880 { try scratch.sh("cmp -i 17 -n 2 v.img m.img") }
        try expectClean()
    }

    @Test(arguments: [
        ("/dev/swiftfat-absent", "no such device"), ("/dev/disk/by-id/usb-absent", "no such device"),
        ("card.IMG.XZ", "compress it with xz"), ("vm.qcow2", "qemu-img convert -O qcow2"), ("-", "standard stream"),
        ("/dev/stdout", "standard stream"),
    ])
    func `A name that promises something else than a plain image is refused`(target: String, cause: String) throws {
        defer { _ = try? scratch.run("rm -f /dev/swiftfat-absent") }
        let outcome = try scratch.run("swiftfat format \(target) --spare 1M --force")
        #expect(outcome.status == 1 && outcome.output.contains(cause), "\(outcome.output)")
        #expect(try scratch.sh("ls; test ! -e /dev/swiftfat-absent") == "")
    }

    @Test func `An image keeps nothing of its old files`() throws {
        try scratch.sh(
            "mkdir in; { head -c 9M /dev/zero; echo SECRET; } >in/key; swiftfat format v.img -s 20M --from in")
        #expect(try scratch.run("swiftfat format v.img --force >/dev/null; grep -ac SECRET v.img").output == "0\n")
    }

    @Test func `FAT32 reaches 2 TiB`() throws {
        try scratch.sh(
            "swiftfat format v.img -t fat32 -s 2T; seq 5000 >a; mcopy -i v.img a ::; mtype -i v.img ::a | cmp - a")
        #expect(try scratch.sh("od -An -tu4 -j32 -N4 v.img | tr -d ' '") == "4294967295")
    }

    @Test(arguments: ["fat12 -s 1M", "fat12 -s 100K", "fat16 -s 4M", "fat32 -s 40M", "exfat -s 2M"])
    func `Nothing of an old file system shows through`(request: String) throws {
        try scratch.sh(
            #"""
            truncate \#(request.dropFirst(6)) v.img
            printf '\1CD001\1' | dd of=v.img bs=1 seek=32768 conv=notrunc
            printf _BHRfS_M | dd of=v.img bs=1 seek=65600 conv=notrunc
            printf 'label: gpt\n' | sfdisk -q --wipe never v.img
            swiftfat format v.img --force --type \#(request)
            """#)
        #expect(
            try scratch.sh("wipefs -i -O TYPE v.img | grep -v dos | sort -u")
                == (request.first == "e" ? "exfat" : "vfat"))
        #expect(try scratch.run("grep -c -a -e CD001 -e _BHRfS_M -e 'EFI PART' v.img").output == "0\n")
    }

    @Test(arguments: [
        ("fat16 --cluster-size 1K", "6"), ("fat32 --cluster-size 512", "c"), ("exfat --cluster-size 4K", "7"),
    ])
    func `An MBR has one aligned partition of the right type`(type: String, code: String) throws {
        try scratch.sh(
            "swiftfat format d.img -s 64M --table mbr -t \(type); dd if=d.img of=v.img bs=1M skip=1 conv=sparse")
        #expect(try scratch.sh("sfdisk -d d.img | tail -1 | tr -d ' '") == "d.img1:start=2048,size=129024,type=\(code)")
        #expect(try scratch.sh("sfdisk --verify d.img").contains("No errors"))
        try expectClean()
    }

    @Test(arguments: ["8M", "32M", "128M", "2G", "4G", "64G"])
    func `Other tools accept the volume of a card`(size: String) throws {
        try scratch.sh("swiftfat format d.img -s \(size) --table mbr")
        #expect(try scratch.sh("sfdisk --verify d.img").contains("No errors"))
        try scratch.sh(
            """
            read -r start count < <(partx -g -o START,SECTORS d.img)
            dd if=d.img of=v.img bs=1M count=32 iflag=skip_bytes skip=$((512 * start)) conv=sparse
            truncate -s $((512 * count)) v.img
            """)
        try expectClean()
    }

    @Test func `The helper for mkfs takes mkfs.fat's letters for the serial and the root`() throws {
        try scratch.sh(#"ln -s "$(command -v swiftfat)" mkfs.swiftfat; truncate -s 8M v.img"#)
        try scratch.sh("./mkfs.swiftfat -i 12ab34cd -r 1000 v.img")
        #expect(try scratch.sh("blkid -p -o value -s UUID v.img") == "12AB-34CD")
        #expect(try scratch.sh("minfo -i v.img ::").contains("root directory slots: 1008"))
    }

    @Test func `Formatting a partition changes nothing outside it`() throws {
        try scratch.sh(
            #"""
            head -c 8M /dev/urandom >d.img; printf 'label: dos\n2048,4096\n6144,4096,1\n10240\n' | sfdisk -q d.img; cp d.img old
            swiftfat format d.img --partition 2 --force
            cmp -n 3M d.img old; cmp -i 5M d.img old; dd if=d.img of=v.img bs=1M skip=3 count=2
            """#)
        try expectClean()
    }

    @Test(arguments: [
        ("echo my only copy >v.img", "holds data"), ("head -c 2M /dev/urandom >v.img", "holds data"),
        ("mkfs.vfat -C v.img 1024", "a FAT12 volume"), ("truncate -s 8M v.img; mkfs.ext4 -q v.img", "an ext4 volume"),
        ("truncate -s 8M v.img; echo , | sfdisk -q v.img", "(MBR) with 1 partition"),
    ])
    func `Data is erased only by force, and not by a bad request even then`(setUp: String, content: String) throws {
        try scratch.sh("\(setUp); cp v.img old")
        let outcome = try scratch.run("swiftfat format v.img --size 4M")
        #expect(outcome.status == 1 && outcome.output.contains(content) && outcome.output.contains("--force"))
        #expect(try scratch.run("swiftfat format v.img --size 4M --force --label 'A*B'").status == 1)
        try scratch.sh("cmp v.img old; swiftfat format v.img --size 4M --force")
        try expectClean()
    }

    @Test(arguments: [
        ("", "give --size"), ("-s 0", "too small"), ("-s 1K", "too small"), ("-s 16M -t fat32", "too small for FAT32"),
        ("-s 1G -t fat12", "too large for FAT12"), ("-s 3T -t fat32", "too large for FAT32"),
        ("-s 1G -t fat16 --cluster-size 512", "larger cluster size"), ("-s 1G --cluster-size 3000", "power of two"),
        ("-s 1G --cluster-size 0", "power of two"), ("-s 1M -L TWELVELETTER", "11 characters"),
        ("-s 3T --table mbr", "MBR cannot"), ("-s 1M --partition 1", "no such file"), ("-s 8191P", "too large"),
        ("-s 64M --esp --table none", "needs a partition table"), ("-s 64M --esp -t exfat", "cannot read exFAT"),
        ("-s 64M -t fat32 --root-entries 64", "choose FAT12 or FAT16"), ("-s 4G --root-entries 64", "FAT32 grows"),
        ("-s 64M --root-entries 65521", "1 to 65520"), ("-s 900K -t exfat", "1024 KiB would do"),
        ("-s 64M -t exfat --cluster-size 1M", "257 MiB would do"), ("-s 3T --esp", "smaller partition"),
        ("-s 16K --table gpt", "too small"),
    ])
    func `A bad request gets one line and leaves no file`(request: String, cause: String) throws {
        let outcome = try scratch.run("swiftfat format v.img \(request)")
        #expect(outcome.status == 1 && outcome.output.contains(cause), "\(outcome.output)")
        #expect(outcome.output.count { $0 == "\n" } == 1)
        #expect(try scratch.sh("ls") == "")
    }

    @Test func `An image that the host cannot hold is not left behind`() throws {
        let outcome = try scratch.run("trap '' XFSZ; ulimit -f 1024; swiftfat format v.img -s 64M")
        #expect(outcome.output.contains("cannot make the image 64 MiB long"))
        #expect(try scratch.sh("ls") == "")
    }

    @Test(.enabled(if: LoopDevice.isAvailable), arguments: ["fat32", "exfat"])
    func `A disk with 4096-byte sectors gets a volume with those`(type: String) throws {
        try scratch.sh("truncate -s 600M v.img")
        let loop = try LoopDevice(on: "v.img", in: scratch, options: "--sector-size 4096")
        #expect(try scratch.run("swiftfat format \(loop.path) --sector-size 512").status == 1)
        try scratch.sh("swiftfat format \(loop.path) --type \(type)")
        #expect(try scratch.sh("blkid -p -o value -s BLOCK_SIZE \(loop.path)") == "4096")
        try expectClean(loop.path)
    }

    @Test(.enabled(if: LoopDevice.isAvailable))
    func `The kernel forgets the partitions that a format has erased`() throws {
        try scratch.sh("truncate -s 64M v.img")
        let loop = try LoopDevice(on: "v.img", in: scratch, options: "--partscan")
        let count = "lsblk --noheadings --list \(loop.path) | wc -l"
        #expect(
            try scratch.sh("swiftfat format \(loop.path) --table mbr >/dev/null; partx -u \(loop.path); \(count)")
                == "2")
        #expect(try scratch.sh("swiftfat format \(loop.path) --force >/dev/null; \(count)") == "1")
    }

    @Test(.enabled(if: LoopDevice.isAvailable))
    func `A volume that another driver has mounted is not formatted by any name`() throws {
        try scratch.sh("mkdir m; swiftfat format v.img -s 16M -t exfat --table mbr")
        let loop = try LoopDevice(on: "v.img", in: scratch, options: "--partscan")
        try scratch.sh("partx --update \(loop.path); mount.exfat-fuse \(loop.path)p1 m")
        defer { _ = try? scratch.run("umount m") }
        for name in ["v.img", loop.path, loop.path + "p1"] {
            let outcome = try scratch.run("swiftfat format --force \(name)")
            #expect(outcome.status == 1 && outcome.output.contains("mounted at \(scratch["m"])"))
        }
    }
}
