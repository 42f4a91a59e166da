import Testing

/// One device on several folders.
@Suite(.needsFuse, .needsRoot) struct SecondFolderTests {
    @Test(arguments: Medium.devices)
    func `Both folders show one volume, which lasts until the last has gone`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            mkdir n; up_in_foreground; echo one >m/a; swiftfat mount $volume n; echo two >>n/a
            same "$(stat -c %d:%i m/a) one two" "$(stat -c %d:%i n/a) $(xargs <m/a)"
            refused "on $PWD/n already" mount $volume n; refused "Name one of those" unmount $volume
            (until [[ -e stop ]]; do echo line; sleep 0.01; done >n/stream) &
            holds "$(swiftfat unmount m 2>&1)" "still mounted on $PWD/n"; is_unmounted; touch stop; wait $!
            echo three >>n/a; swiftfat unmount n; wait $driver; sound
            up; same "one two three" "$(xargs <m/a)"; down
            """#)
    }

    @Test func `A second folder shows the root although the first is covered, and has flags of its own`() throws {
        try play(
            on: Medium.devices[0],
            #"""
            mkdir n; up -o nosymfollow; mkdir m/d; mount -t tmpfs tmpfs m; swiftfat mount $volume n -o noexec; umount m
            same d "$(names n)"; holds "$(findmnt -no OPTIONS n)" nosuid,nodev,noexec,noatime,nosymfollow
            holds "$(findmnt -no OPTIONS m)" nosuid,nodev,noatime; umount n; down
            """#)
    }

    @Test func `A second folder ignores no option, and lets in nobody whom its own would keep out`() throws {
        try play(
            on: Medium.devices[0],
            #"""
            mkdir n; up -o uid=500,gid=500,umask=007
            refused "without uid=501" mount $volume n -o uid=501; refused "without sync" mount $volume n -o sync
            refused "for writing" mount $volume n -o ro; refused "with gid=500,umask=007," mount $volume n
            refused "more users" mount $volume n -o umask=007; refused "in use" mount $volume n -o offset=0
            swiftfat mount $volume n -o gid=500,umask=007,nofail,utf8; same 500:770 "$(stat -c %u:%a n)"; umount n
            remount -o uid=500,umask=077; swiftfat mount $volume n; same 500:700 "$(stat -c %u:%a n)"; umount n; down
            """#)
    }

    @Test func `A signal takes the volume off every folder`() throws {
        try play(
            on: Medium.devices[1],
            #"""
            mkdir n o; up_in_foreground; swiftfat mount $volume n; swiftfat mount $volume o; umount m; exec 3>o/a
            kill $driver; wait $driver; exec 3>&-; same "" "$(findmnt -no TARGET $volume)"; sound
            """#)
    }
}
