import Testing

/// Volumes pass between us and other implementations.
@Suite(.needsFuse) struct ExchangeTests {
    @Test(arguments: ["fat12 -s 12M", "fat16 -s 32M", "fat32 -s 64M"])
    func `mtools and we read and change each other's files`(format: String) throws {
        try play(
            #"""
            swiftfat format v.img -t \#(format); make_tree; mcopy -s -i v.img tree ::theirs
            up; diff -r tree m/theirs; cp -r tree m/ours; mv m/theirs m/ours/empty/; down
            mcopy -s -i v.img ::ours/empty/theirs moved; diff -r tree moved; mdeltree -i v.img ::ours/empty/theirs
            mcopy -s -i v.img ::ours back; diff -r tree back
            up; diff -r tree m/ours; down
            """#)
    }

    @Test(.needsRoot, arguments: ["make_volume exfat", "swiftfat format v.img -t exfat -s 64M"])
    func `exfat-fuse and we read and change each other's files`(formatting: String) throws {
        try play(
            #"""
            \#(formatting); attach; make_tree; touch tree/{straße,STRASSE,ÿ,µ,ıi,ǆ,ﬁn,ａｂｃ,📷}
            mount.exfat-fuse $volume m; cp -r tree m/theirs; umount m
            up; diff -r tree m/theirs; cp -r tree m/ours; mv m/theirs m/ours/empty/; down
            mount.exfat-fuse $volume m
            diff -r tree m/ours/empty/theirs; rm -r m/ours/empty/theirs; diff -r tree m/ours; umount m
            up; diff -r tree m/ours; down
            """#)
    }

    @Test func `A volume whose second FAT is stale is read and written by the first`() throws {
        try play(
            #"""
            make_volume fat32; make_tree; sectors=$(peek 36 4); second=$(($(peek 14 2) + sectors))
            dd if=v.img of=stale skip=$second count=$sectors status=none; mcopy -s -i v.img tree ::theirs
            dd if=stale of=v.img seek=$second conv=notrunc status=none
            up; cp -r tree m/ours; diff -r tree m/theirs; swiftfat unmount m
            dd if=v.img of=v.img skip=$((second - sectors)) seek=$second count=$sectors conv=notrunc status=none
            sound; mcopy -s -i v.img ::ours ::theirs .; diff -r tree ours; diff -r tree theirs
            """#)
    }
}
