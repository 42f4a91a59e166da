import Testing

@Suite(.needsFuse) struct MountCommandTests {
    @Test(arguments: [
        ("poke 3 'NTFS    '", "an NTFS volume"), ("mkfs.ext4 -q v.img", "an ext4 volume"),
        ("poke 3 -FVE-FS-", "a BitLocker volume"), ("truncate -s 0 v.img", "empty"), ("true", "FAT"),
        ("noise 8M >v.img", "FAT"), ("echo , | sfdisk -q v.img", "no partition holds"),
    ])
    func `What is not FAT is named in one line, and left alone`(making: String, cause: String) throws {
        try play(
            #"""
            truncate -s 8M v.img; \#(making); cp v.img before
            for command in "mount v.img m" "mount -f v.img m" "info v.img" "label v.img" "label v.img NEW"; do
                refused "\#(cause)" $command
            done
            is_unmounted; cmp before v.img
            """#)
    }

    @Test func `A wrong path or option gets one line`() throws {
        try play(
            #"""
            make_volume fat12; cp v.img before; mkfifo pipe
            refused "no such file" mount none m; refused "a folder" mount m m; refused "a pipe" mount pipe m
            refused "Make the folder" mount v.img none; refused "not a folder" mount v.img before
            refused "'umaks'" mount v.img m -o ro,umaks=0
            for command in unmount status trace; do refused "not mounted" $command m; done
            refused "not one of ours" unmount /proc
            is_unmounted; cmp before v.img
            """#)
    }

    @Test(arguments: [("ENOENT", "/dev/fuse is missing"), ("EACCES", "cannot use /dev/fuse")])
    func `Trouble with the FUSE device is explained`(code: String, cause: String) throws {
        try play(
            #"""
            make_volume fat12
            fails "\#(cause)" strace -o /dev/null -P /dev/fuse -e inject=%file:error=\#(code) swiftfat mount v.img m
            """#)
    }

    @Test(.needsRoot) func `A user without permission is told so`() throws {
        try play(
            #"""
            make_volume fat12; chmod 600 v.img; cp "$(command -v swiftfat)" .
            stranger() { setpriv --reuid 500 --regid 500 --clear-groups ./swiftfat "$@"; }
            fails "permission denied" stranger info v.img; fails "folder of your own" stranger mount v.img m
            up; fails "only root and the owner" stranger status m; fails "another user" stranger unmount m; down
            """#)
    }

    @Test(arguments: Medium.everyFormat)
    func `Labels and serials are those that blkid sees`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            probe() { blkid -p -o value -s "$1" v.img; }
            same "" "$(swiftfat label $volume)"; swiftfat label $volume "MY DISK"; sound
            same "MY DISK, MY DISK, MY DISK" "$(probe LABEL), $(swiftfat label $volume), $(field label info $volume)"
            same "$(probe UUID)" "$(field serial info $volume)"; holds "$(swiftfat info $volume)" clean
            refused 11 label $volume "MUCH TOO LONG"
            up; same "" "$(names m)"; same "MY DISK" "$(swiftfat label $volume)"
            same $(($(free_clusters) * $(stat -f -c %S m))) "$(field freeBytes info $volume)"; down
            swiftfat label $volume ""; sound; same "" "$(probe LABEL)"
            """#)
    }

    @Test func `A label from a disk cannot steer a terminal`() throws {
        try play(
            #"""
            make_volume exfat 8M -L abcde; poke "$(offset_of 'a\x00b\x00c\x00d\x00e')" '\x1b\0[\0"\0\n\0\x9b\0'
            for command in label info "info --json"; do
                same "" "$(swiftfat $command v.img | tr -d '\n -~')"
            done
            swiftfat info --json v.img >json
            calls <<<'import json; assert json.load(open("json"))["label"] == "\x1b[\"\n\x9b"'
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `unmount names the programs that keep a volume busy`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; touch m/a; exec 3<m/a; sleep 100 & sleeper=$!; exec 3<&-
            eventually grep -q sleep /proc/$sleeper/comm
            refused "sleep ($sleeper)" unmount m; is_mounted
            kill $sleeper; wait; swiftfat unmount $volume; is_unmounted; sound
            up; (cd m; exec swiftfat unmount .); is_unmounted
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `status counts what was written, and says when it is safe to pull out`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; holds "$(swiftfat status m)" "safe to pull out"; same 0 "$(field bytesWritten status m)"
            noise 2M >m/a; (while echo a; do sleep 0.01; done >m/b) &
            eventually has_size m/b 1; same false "$(field safeToRemove status m)"; kill $!; wait
            eventually is_settled; same 0 "$(field unwrittenBytes status m)"
            (($(field bytesWritten status m/a) >= 2 << 20))
            # Mounts that are none of ours to judge can fail the whole listing.
            holds "$(swiftfat status 2>&1 || true)" "on $PWD/m: safe"; down
            """#)
    }

    @Test func `trace shows operations with their paths and results, and ends with the mount`() throws {
        try play(
            #"""
            make_volume fat12; up; swiftfat trace m >lines 2>notes & tracer=$!
            eventually grep -qs tracing notes
            mkdir m/d; echo a >m/d/a; fails "not empty" rmdir m/d; fails "No such" stat m/$'\e[2J'
            down; wait $tracer
            for line in "mkdir /d: ok" "write /d/a: ok" "rmdir /d: Directory not empty" 'lookup /\u{1b}[2J: No such'; do
                holds "$(cat lines)" "$line"
            done
            """#)
    }
}
