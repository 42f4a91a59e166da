import Testing

@Suite(.needsFuse) struct GeometryTests {
    @Test(arguments: [
        "fat12 1440K", "fat12 8M -S 2048", "fat16 64M -S 1024 -f 1", "fat16 2G -s 128", "fat32 600M -S 4096",
        "fat16 4G -S 4096 -s 128", "exfat 64M -c 512", "exfat 2G -c 32M",
    ])
    func `Every size of sector and cluster works`(geometry: String) throws {
        try play(
            #"""
            make_volume \#(geometry); noise 700001 >a
            up; mkdir m/d; cp a m/d/; remount; cmp a m/d/a; down
            """#)
    }

    @Test(.needsRoot, arguments: ["fat32", "exfat"])
    func `A device with 4096-byte sectors takes writes of any size`(format: String) throws {
        try play(
            #"""
            truncate -s 600M v.img; attach --sector-size 4096; swiftfat format $volume -t \#(format); make_tree
            up; cp -r tree m/
            for copy in tree m/tree; do
                printf patch | dd of="$copy/A Folder/size 32769.bin" bs=1 seek=4094 conv=notrunc status=none
            done
            remount; diff -r tree m/tree; same 4096 "$(field sectorSize info $volume)"; down
            """#)
    }

    @Test(arguments: ["fat32", "exfat"])
    func `A volume of 2 TiB mounts, and its image stays sparse`(format: String) throws {
        try play(
            #"""
            swiftfat format v.img -t \#(format) -s 2T; noise 1M >a; up
            (($(df --output=avail -BG m | tr -dc 0-9) >= 2047))
            cp a m/; swiftfat unmount m; up; cmp a m/a; swiftfat unmount m
            if [[ \#(format) == exfat ]]; then sound; else mtype -i v.img ::a | cmp - a; fi
            (($(kibibytes_stored) < 20000))
            """#)
    }

    @Test func `An exFAT file passes 4 GiB`() throws {
        try play(
            on: Medium(format: "exfat", size: "6G"),
            #"""
            up; echo start >m/a; truncate -s $((2 ** 32 - 3)) m/a; echo 'the end' >>m/a; remount
            same "$((2 ** 32 + 5)) start the end" "$(stat -c %s m/a) $(head -c 5 m/a) $(tail -c 8 m/a)"; down
            """#)
    }

    @Test func `A FAT file stops one byte short of 4 GiB`() throws {
        try play(
            #"""
            make_volume fat32 5G -s 64; up; echo start >m/a; truncate -s $((2 ** 32 - 10)) m/a
            calls <<'END'
            file = os.open("m/a", os.O_WRONLY | os.O_APPEND)
            assert os.write(file, b"x" * 20) == 9
            fails(errno.EFBIG, os.write, file, b"x")
            fails(errno.EFBIG, os.ftruncate, file, 1 << 32)
            fails(errno.EFBIG, os.posix_fallocate, file, 0, 1 << 32)
            END
            swiftfat unmount m; up
            same "4294967295 start xxxxxxxxx" "$(stat -c %s m/a) $(head -c 5 m/a) $(tail -c 9 m/a)"
            # fsck.vfat counts a chain's bytes in 32 bits, which a file this long overflows.
            truncate -s -1M m/a; down
            """#)
    }

    @Test(arguments: ["dos", "gpt"])
    func `Each partition of a disk mounts by its number, and stays within its bounds`(table: String) throws {
        let (layout, second) = table == "dos" ? (#",8M,c\n,,5\n,8M,7\n"#, 5) : (#",8M\n,8M\n"#, 2)
        try play(
            #"""
            truncate -s 24M v.img; printf '\#(layout)' | sfdisk -q --label \#(table) v.img; mkdir n
            swiftfat format v.img --partition 1 -t fat12 -L ONE; up; swiftfat unmount m
            swiftfat format v.img --partition \#(second) -t exfat -L Two; sfdisk -d v.img >table
            refused "1 (FAT12, 8" mount v.img m; holds "$said" "\#(second) (exFAT"
            refused "no partition 9" mount v.img m --partition 9
            up --partition 1; swiftfat mount v.img n --partition \#(second)
            refused "mounted on" unmount v.img
            for point in m n; do fails "No space" dd if=/dev/urandom of=$point/fill bs=1M; swiftfat unmount $point; done
            same "$(cat table)" "$(sfdisk -d v.img)"; same Two "$(swiftfat label v.img --partition \#(second))"
            for number in 1 \#(second); do
                dd if=v.img of=part bs=1M iflag=skip_bytes count=8 status=none \
                    skip=$((512 * $(sed -n "s/^v.img$number : start= *\([0-9]*\).*/\1/p" table)))
                sound part
            done
            """#)
    }

    @Test(.needsRoot) func `A whole disk with one volume needs no partition number`() throws {
        try play(
            #"""
            swiftfat format v.img -s 64M -t fat16 --table mbr; attach
            up; echo text >m/a; swiftfat unmount $volume
            same text "$(mtype -i v.img@@$((512 * $(peek 454 4))) ::a)"
            """#)
    }
}
