import Testing

/// How a mount begins and ends.
@Suite(.needsFuse) struct LifeCycleTests {
    @Test(arguments: Medium.bothFamilies)
    func `The volume is whole and clean the instant that unmounting returns`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            noise 3M >a; up_in_foreground; mkdir m/d; cp a m/d/; touch m/b; truncate -s 1M m/b; rm m/b
            if [[ $volume == v.img ]]; then
                # Nothing waits for the driver, so whatever it would do next must not matter.
                kill -STOP $driver; trap 'kill -CONT $driver' EXIT; fusermount3 -u m
            else
                holds "$(findmnt -no FSTYPE m)" fuseblk; umount m
            fi
            cp v.img copy.img; kill -CONT $driver 2>/dev/null || true; trap - EXIT; wait $driver
            sound copy.img; swiftfat mount copy.img m; cmp a m/d/a; down
            """#)
    }

    @Test(.needsRoot, arguments: Medium.devices)
    func `The driver has closed the device when umount returns`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            # A client that says nothing keeps the driver from ending for a moment.
            up_in_foreground; echo text >m/a
            calls $driver $volume "$(findmnt -no MAJ:MIN m | xargs)" <<'END'
            import glob, socket
            driver, volume, number = sys.argv[1:]
            name = next(word for word in open("/proc/net/unix").read().split() if word.startswith(f"@swiftfat/{number}/"))
            (client := socket.socket(socket.AF_UNIX)).connect("\0" + name[1:])
            def is_open(): return volume in map(os.path.realpath, glob.glob(f"/proc/{driver}/fd/*"))
            assert is_open() and os.system("swiftfat status m >/dev/null") == 0
            assert os.system("umount m") == 0 and not is_open()
            END
            wait $driver; sound
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `A volume mounts again straight after an unmount`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            for n in {1..8}; do up; echo $n >>m/count; fusermount3 -u m; done
            up; same "$(seq 8)" "$(cat m/count)"; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies, ["TERM", "INT"])
    func `A signal unmounts cleanly, whether the volume is idle or busy`(medium: Medium, signal: String) throws {
        try play(
            on: medium,
            #"""
            up_in_foreground; echo idle >m/a; kill -\#(signal) $driver; wait $driver
            is_unmounted; sound; same "" "$(cat log)"
            up_in_foreground; exec 3>>m/a; echo busy >&3
            (cd m; while echo line; do :; done >stream) 2>/dev/null &
            eventually has_size m/stream 1000; kill -\#(signal) $driver; wait $driver; exec 3>&-
            is_unmounted; sound; same "" "$(cat log)"
            up; same $'idle\nbusy' "$(cat m/a)"; same line "$(sort -u m/stream)"; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `A mounted volume is refused to others, by the name of its mount point`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; echo a >m/a; mkdir n; ln -s v.img link
            for name in $volume link; do
                [[ -b $name ]] || refused "$PWD/m" mount $name n
                refused "$PWD/m" mount $name n -o ro
                refused "$PWD/m" format $name --force; refused "$PWD/m" label $name NEW
            done
            remount -o ro; swiftfat mount $volume n -o ro; same a "$(cat n/a)"
            refused "in use" format $volume --force; swiftfat unmount n; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `Reading changes no byte, and a read-only mount refuses every change`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            make_tree; up; cp -r tree m/; down; cp v.img before
            up; diff -r tree m/tree; df m >/dev/null; remount -o ro; diff -r tree m/tree
            for change in "touch m/a" "mkdir m/a" "rmdir m/tree/empty" "mv m/tree m/a" "fatattr +h m/tree" "fstrim m"; do
                fails "Read-only" $change
            done
            down; cmp before v.img
            """#)
    }

    @Test(.needsRoot, arguments: Medium.images)
    func `A write-protected device mounts read-only, and says so`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; echo a >m/a; down; attach --read-only
            holds "$(up 2>&1)" "read-only: the device is write-protected"
            same a "$(cat m/a)"; fails "Read-only" touch m/b; same true "$(field readOnly status m)"; down
            refused write-protected label $volume NEW
            """#)
    }

    @Test(.needsRoot) func `No thread of a driver that root started keeps any privilege`() throws {
        try play(
            #"""
            make_volume fat16; attach; up_in_foreground; noise 1M >m/a; sync m/a
            values() { sed -nE "s/^($1)://p" /proc/$driver/task/*/status | xargs -n 1 | sort -u; }
            same "65534 0000000000000000 1" "$(values 'Uid|Gid|Groups') $(values 'Cap...') $(values NoNewPrivs)"
            same / "$(readlink /proc/$driver/cwd)"; down
            """#)
    }

    @Test(.needsRoot, arguments: Medium.bothFamilies, ["setuid", "setgid"])
    func `A driver that cannot stop being root refuses, and leaves no mount`(medium: Medium, lacking: String) throws {
        try play(
            on: medium,
            #"""
            fails "cannot stop being root" setpriv --bounding-set -\#(lacking) swiftfat mount $volume m
            is_unmounted; up; down
            """#)
    }

    @Test(.needsRoot, arguments: Medium.devices)
    func `Before sleep, a mount puts everything on its device and marks it clean`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            noise 3M >a; up; cp a m/; swiftfat automount sleep
            cp v.img copy.img; down; sound copy.img; swiftfat mount copy.img m; cmp a m/a; down
            """#)
    }

    @Test(arguments: ["rw", "ro"]) func `An image may lie in the folder that it is mounted on`(access: String) throws {
        try play(
            #"""
            make_volume fat12; echo text >a; mcopy -i v.img a ::; mv v.img m/
            swiftfat mount m/v.img m -o \#(access); same a "$(names m)"; swiftfat unmount m; sound m/v.img
            """#)
    }

    @Test func `A hang-up ends a mount, unless it was started under nohup`() throws {
        try play(
            #"""
            make_volume fat12
            env --default-signal=HUP swiftfat mount -f v.img m & eventually is_mounted; kill -HUP $!; wait $!; is_unmounted
            nohup swiftfat mount -f v.img m & eventually is_mounted; kill -HUP $!; sleep 0.5; echo a >m/a; down
            """#)
    }

    @Test func `Paths may hold spaces, commas and backslashes`() throws {
        try play(
            #"""
            make_volume fat12; name='a b,c\d é'; mv v.img "$name.img"; mkdir "$name"
            swiftfat mount "$name.img" "$name/"; echo a >"$name/a"
            holds "$(swiftfat status "$name/a")" "a b,c"; swiftfat unmount "$name.img"
            mv "$name.img" v.img; same a "$(mtype -i v.img ::a)"
            """#)
    }

    @Test func `A driver in the background holds none of its caller's files open`() throws {
        try play(
            #"""
            make_volume fat12
            (exec 7>lock; flock 7; up); flock --nonblock lock true; down
            """#)
    }

    @Test func `With the standard streams closed, no message lands in the volume`() throws {
        try play(
            #"""
            make_volume fat16; poke 37 '\1'; cp v.img before
            for closing in '2>&-' '<&- 2>&-' '>&- 2>&-' '<&- >&- 2>&-'; do
                eval "swiftfat label v.img 'MUCH TOO LONG' $closing" || true
                eval "up $closing"; same "" "$(names m)"; swiftfat unmount m
                eval "exec swiftfat mount -f v.img m $closing &"; eventually is_mounted; stat m >/dev/null; kill $!; wait $!
                cmp before v.img
            done
            """#)
    }
}
