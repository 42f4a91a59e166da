import FATEngine
import Testing

/// Drivers that die, devices that fail, and volumes that are damaged.
@Suite(.needsFuse) struct FailureTests {
    @Test(arguments: Medium.bothFamilies.map { $0.sized("300M") })
    func `Killing the driver in mid-copy keeps what was synced, and the next mount mends the rest`(medium: Medium)
        throws
    {
        try play(
            on: medium,
            #"""
            make_tree; up_in_foreground; empty=$(free_clusters); cp -r tree m/; sync m/tree
            (yes 0123456 | dd of=m/stream bs=16K iflag=fullblock) 2>/dev/null &
            (while cp -r tree m/churn; do mv m/churn m/moved; rm -r m/moved; done) 2>/dev/null &
            eventually has_size m/stream 1000000; sync m/stream; kill -KILL $driver; wait 2>/dev/null
            refused "did not say" unmount m; is_unmounted
            up; diff -r tree m/tree; has_size m/stream 1000000; same 0123456 "$(uniq m/stream)"
            remount; rm -r m/*; eventually has_free_clusters "$empty"; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `A driver goes on without its broker`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            make_tree; up_in_foreground -o umask=002; cp -r tree m/before & copy=$!
            kill -KILL "$(broker)"; wait $copy; cp -r tree m/after; fatattr +h m/after; down; wait $driver
            up; diff -r tree m/before; diff -r tree m/after; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `A driver that is only slow is waited for, and not cut off`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up_in_foreground; echo text >m/a; kill -STOP $driver; trap 'kill -CONT $driver' EXIT
            status=0; timeout 2 swiftfat unmount m || status=$?; kill -CONT $driver; trap - EXIT
            same 124 $status; echo more >>m/a; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `Changes reach the device unasked, and then the driver neither writes nor wakes`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up_in_foreground; noise 2M >a; cp a m/; eventually is_settled; sound
            activity() { grep -h ctxt /proc/$driver/task/*/status 2>/dev/null || true; stat -c %y v.img; }
            is_still() { local before; before=$(activity); sleep 1.2; [[ $before == "$(activity)" ]]; }
            written=$(field bytesWritten status m); sleep 0.3; eventually is_still
            same "$written" "$(field bytesWritten status m)"
            kill -KILL $driver; wait 2>/dev/null; fusermount3 -u m; sound; up; cmp a m/a; down
            """#)
    }

    @Test(.needsRoot, arguments: Medium.devices)
    func `With the sync option, a change is on the device when its call returns`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up_in_foreground -o sync; mkdir m/d; echo text >m/d/a; kill -KILL $driver; wait 2>/dev/null; umount m
            up; same text "$(cat m/d/a)"; down
            """#)
    }

    @Test(.needsRoot, arguments: ["sync", "dirsync"])
    func `A removal that is to wait for the device reports its failure`(option: String) throws {
        try play(
            on: Medium(format: "fat16", isDevice: true),
            #"""
            up_in_foreground -o \#(option); touch m/a m/b; rm m/a; eventually is_settled
            truncate -s 0 v.img; losetup --set-capacity $volume
            fails "Input/output error" rm m/b; fails lost swiftfat unmount m; wait $driver || true
            """#)
    }

    @Test(.needsRoot, arguments: Medium.devices)
    func `A vanished device fails the writer, status and unmount`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up_in_foreground; echo a >m/a; sync m/a; exec 3>m/b
            truncate -s 0 v.img; losetup --set-capacity $volume
            write() { dd if=/dev/zero bs=1M count=4 conv=fsync >&3; }
            fails "Input/output error" write
            # That may have been a mere read error. The loss is certain once a commit has been tried.
            fails "Input/output error" sync m/b; exec 3>&-
            fails "Read-only" mkdir m/d; holds "$(swiftfat status m)" FAILED
            fails lost swiftfat unmount m; is_unmounted
            wait $driver || status=$?; same 1 "$status"; holds "$(cat log)" lost
            """#)
    }

    @Test(.needsRoot) func `Unmount tells of a loss even if a container keeps the driver going`() throws {
        try play(
            on: Medium(format: "fat16", isDevice: true),
            #"""
            up_in_foreground; unshare --mount sh -c 'touch copied; exec sleep 170' & container=$!
            eventually test -e copied; touch m/a; eventually is_settled
            truncate -s 0 v.img; losetup --set-capacity $volume; touch m/b; fails "Input/output error" sync m/b
            fails "changes are lost" swiftfat unmount m; kill -0 $driver; kill $container; wait $driver || true
            """#)
    }

    @Test(.needsRoot) func `Unmount and the log name every file that a dead device has cost, and no other`() throws {
        try play(
            on: Medium(format: "exfat", isDevice: true),
            #"""
            up_in_foreground -o mapposix; mkdir m/d; echo kept >m/d/first; eventually is_settled
            truncate -s 0 v.img; losetup --set-capacity $volume
            # Only those that come before the first commit are accepted.
            calls >accepted <<'END'
            for name in ["two\nlines"] + [f"photo {n}" for n in range(300)]:
                try: os.close(os.open("m/d/" + name, os.O_WRONLY | os.O_CREAT))
                except OSError: pass
            print(len(os.listdir("m/d")) - 1)
            END
            fails "not written: $PWD/m/d/two" swiftfat unmount m; wait $driver || true
            for text in "$said" "$(cat log)"; do
                same "$(cat accepted) 0" "$(grep -c "not written: " <<<"$text") $(grep -c "not written: .*first" <<<"$text" || true)"
            done
            """#)
    }

    @Test(.needsRoot)
    func `Closing a file that stayed open reports a failure, however soon after another it was opened`() throws {
        try play(
            on: Medium(format: "fat16", isDevice: true),
            #"""
            up
            calls $volume <<'END'
            files = [os.open(f"m/{n}", os.O_WRONLY | os.O_CREAT) for n in range(20)]
            os.fsync(files[0])
            os.system(f"truncate -s 0 v.img; losetup --set-capacity {sys.argv[1]}")
            os.utime("m/0")
            fails(errno.EIO, os.fsync, files[0])
            for file in files: fails(errno.EIO, os.close, file)
            END
            """#)
    }

    @Test(.needsRoot, arguments: Medium.images, ["", "attach"])
    func `A write error is reported, and what was synced before it is kept`(medium: Medium, attaching: String) throws {
        try play(
            on: medium,
            #"""
            # The image is sparse, and the file system under it runs out of room.
            mkdir small; mount -t tmpfs -o size=8M tmpfs small; cp --sparse=always v.img small/; ln -sf small/v.img .
            \#(attaching)
            noise 1M >a; up; cp a m/; sync m/a
            fails "dd: " dd if=/dev/urandom of=m/b bs=1M count=12 conv=fsync
            if [[ $volume == v.img ]]; then
                # An image is written through, so the writer has been told all there is to tell.
                holds "$said" "No space"; swiftfat unmount m || true
            else
                fails "Read-only" touch m/c; fails lost swiftfat unmount m; same true "$(field dirty info $volume)"
            fi
            mount -o remount,size=80M small; up; cmp a m/a; down
            """#)
    }

    @Test(arguments: ["remount-ro", "continue"])
    func `A broken chain gives EIO for that file alone`(policy: String) throws {
        try play(
            #"""
            make_volume fat16 64M -f 1; noise 100K >a; mcopy -i v.img a ::BAD; mcopy -i v.img a ::GOOD; mmd -i v.img ::LOST
            poke $((512 * $(peek 14 2) + 2 * 5)) '\0\0'; poke $(($(offset_of 'LOST       ') + 26)) '\xF0\xFF'
            up_in_foreground -o errors=\#(policy)
            fails "Input/output error" cp m/BAD copy; fails "Input/output error" ls m/LOST
            cmp a m/GOOD; holds "$(cat log)" /BAD
            \#(policy == "continue" ? "" : "fails Read-only") touch m/new
            swiftfat unmount m
            """#)
    }

    @Test(arguments: Medium.images.map { $0.sized("256M") })
    func `A cut image mounts only with ro, and never grows`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            noise 1M >a; up; cp a m/near; truncate -s 40M m/gap; cp a m/far; down; truncate -s 32M v.img
            refused "-o ro" mount v.img m; holds "$said" 268435456; holds "$said" 33554432
            up -o ro; cmp a m/near; fails "Input/output error" cp m/far copy; df m >/dev/null; swiftfat unmount m
            same "33554432 true" "$(stat -c %s v.img) $(field truncated info v.img)"
            """#)
    }
}
