import Testing

/// What `filefrag` and `swapon` ask.
@Suite(.needsFuse, .needsRoot) struct BlockMapTests {
    /// Defines `block`, which gives the number on the device of a file's block.
    private let python = #"""
        calls <<'END'
        def block(file, index): return struct.unpack("i", fcntl.ioctl(file, 1, struct.pack("i", index)))[0]

        """#

    @Test(arguments: ["fat16", "exfat"], ["none", "mbr"])
    func `A file's blocks are where the driver says`(format: String, table: String) throws {
        try play(
            #"""
            swiftfat format v.img -s 64M -t \#(format) --cluster-size 8K --table \#(table) >/dev/null; attach; up
            noise 16K >m/a; noise 16K >m/b; noise 9000 >>m/a; sync m/a
            has_pieces() { [[ $(filefrag "$1") == *": $2 extent"* ]]; }
            eventually has_pieces m/a 2; eventually has_pieces m/b 1

            """# + python + #"""
                file, image = open("m/a", "rb"), open("v.img", "rb")
                for index in range(7):
                    image.seek(4096 * block(file, index))
                    assert image.read(4096).startswith(file.read(4096))
                assert block(file, 7) == block(file, 2 ** 31 - 1) == 0
                END
                swiftfat unmount m
                """#)
    }

    @Test func `A file that is open for writing has no blocks, so it cannot be swapped to`() throws {
        try play(
            "swiftfat format v.img -s 64M -t exfat >/dev/null; attach; up; noise 1M >m/a; " + python + #"""
                file = open("m/a", "r+b")
                assert block(file, 0) == 0
                END
                mkswap -q m/a 2>/dev/null
                if swapon m/a 2>/dev/null; then swapoff m/a; false; fi
                down
                """#)
    }

    @Test func `Bytes that were never written have no blocks`() throws {
        try play(
            #"""
            swiftfat format v.img -s 64M -t exfat >/dev/null; noise 16K >a; swiftfat put v.img a /q
            # This makes 5,000 bytes valid, and renews the checksum of the records.
            calls $(($(offset_of '\xC1\x00q\x00') - 64)) <<'END'
            image = open("v.img", "r+b")
            image.seek(at := int(sys.argv[1]))
            records, sum = bytearray(image.read(96)), 0
            records[40:48] = struct.pack("<Q", 5000)
            for byte in records[:2] + records[4:]: sum = ((sum >> 1 | sum << 15) + byte) & 0xFFFF
            records[2:4] = struct.pack("<H", sum)
            os.pwrite(image.fileno(), records, at)
            END
            attach; up

            """# + python + #"""
                assert [block(open("m/q"), index) > 0 for index in range(4)] == [True, False, False, False]
                END
                down
                """#)
    }

    @Test func `Clusters that are smaller than a block get no answer, and not a wrong one`() throws {
        try play(
            "make_volume fat32 64M -s 1; attach; up; noise 64K >m/a; remount; holds \"$(filefrag m/a)\" ': 0 '; down")
    }
}
