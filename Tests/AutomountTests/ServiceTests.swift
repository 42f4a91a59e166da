import TestSupport
import Testing

/// The steps that systemd runs, on a loop device that udev's database describes as a card in a USB reader.
///
/// Each test has its own /run, /etc and /media, one regular user, and a `systemctl` that does what the units would.
@Suite(.enabled(if: LoopDevice.isAvailable, "needs root and loop devices")) struct ServiceTests {
    private static let stage = #"""
        trap 'echo "failed: $BASH_COMMAND"; cat log' ERR
        \#(Scratch.leaveOthersMounts)
        node=$1 name=${1#/dev/}
        mkdir etc bin; cp -a /etc/{group,alternatives,ld.so.cache} etc/; touch log asked
        { getent passwd root nobody; echo owner:x:4320:4320::/:/bin/sh; } >etc/passwd
        mount --bind etc /etc; mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /media; mkdir -p /run/udev/data
        printf 'E:%s\n' SWIFTFAT_PROTOCOL=usb SWIFTFAT_AUTOMOUNT=1 ID_FS_TYPE=vfat \
            >/run/udev/data/b$(cat /sys/block/$name/dev)
        cat >bin/systemctl <<END
        #!/bin/sh
        echo "\$*" >>$PWD/asked
        if [ "\$1" = stop ]; then
            swiftfat automount stop $name; kill \$(cat $PWD/driver); swiftfat automount clean $name
        fi
        END
        ln -s /bin/true bin/udevadm
        chmod +x bin/systemctl; PATH=$PWD/bin:$PATH
        trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
        eventually() { until "$@"; do sleep 0.02; done; }
        # run FOLDER
        run() { swiftfat automount run $name 2>>log & echo $! >driver; eventually mountpoint -q "$1"; }
        # LOOP_CHANGE_FD puts another image behind the same node, and counts it as a new medium.
        change_card() {
            python3 -c 'import fcntl, os, sys; fcntl.ioctl(os.open(sys.argv[1], 0), 0x4C06, 0)' $node <next.img
        }

        """#

    /// Returns what the script prints, with the device's name as DEVICE.
    private func play(readOnly: Bool = false, _ script: String) throws -> String {
        let scratch = try Scratch()
        try scratch.sh("truncate -s 8M card.img next.img; mkfs.vfat -n CARD card.img; mkfs.vfat -n NEXT next.img")
        let device = try LoopDevice(on: "card.img", in: scratch, options: readOnly ? "--read-only" : "")
        defer { withExtendedLifetime(device) {} }
        // A process namespace takes the drivers with it, however the script ends.
        let output = try scratch.sh(
            #"timeout 120 unshare --mount-proc --pid --kill-child bash -euo pipefail -c "$SCRIPT" - \#(device.path)"#,
            environment: ["SCRIPT": Self.stage + script])
        return output.replacing(device.path.dropFirst(5), with: "DEVICE")
    }

    @Test func `A card is mounted under its label with its settings, once, and leaves nothing behind`() throws {
        let output = try play(
            #"""
            printf '[label CARD]\noptions = uid=4321\n' >/etc/swiftfat.conf
            run /media/CARD; echo kept >/media/CARD/file; stat -c %u /media/CARD/file
            grep ^Uid /proc/$(cat driver)/status | cut -f2
            swiftfat automount run $name || true
            swiftfat automount stop $name; wait $(cat driver); swiftfat automount clean $name
            ls /media; cat log; mtype -i card.img ::file; fsck.vfat -n card.img >/dev/null
            """#)
        #expect(output == "4321\n65534\nswiftfat: /dev/DEVICE is mounted already\nkept")
    }

    @Test(arguments: ["true", "umount /media/CARD"])
    func `Stopping takes the card off a second folder too, whether or not it still has its own`(meanwhile: String)
        throws
    {
        let output = try play(
            #"""
            run /media/CARD; mkdir second; swiftfat mount $node second; \#(meanwhile); echo kept >second/file
            swiftfat automount stop $name; findmnt -no TARGET $node && exit
            wait $(cat driver); swiftfat automount clean $name; ls /media; mtype -i card.img ::file
            """#)
        #expect(output == "kept")
    }

    @Test func `Clearing up after a killed driver frees a second folder too`() throws {
        let output = try play(
            #"""
            run /media/CARD; mkdir second; swiftfat mount $node second
            disown; kill -9 $(cat driver); eventually test ! -e /proc/$(cat driver)
            swiftfat automount clean $name; ls /media; findmnt -no TARGET $node || echo free
            """#)
        #expect(output == "free")
    }

    @Test func `A mount that was made by hand since is neither stopped nor cleared away`() throws {
        let output = try play(
            #"""
            run /media/CARD; umount /media/CARD; wait $(cat driver); mkdir mine; swiftfat mount $node mine
            swiftfat automount stop $name; swiftfat automount clean $name; swiftfat unmount mine; echo "was there"
            """#)
        #expect(output == "was there")
    }

    @Test(arguments: [("rw", "ro", "lr-x"), ("ro", "rw", "lrwx")])
    func `A card's own section decides whether its driver can write, and strangers cannot read it`(
        usual: String, own: String, access: String
    ) throws {
        let output = try play(
            #"""
            printf 'options = \#(usual)\n[label CARD]\noptions = \#(own)\n' >/etc/swiftfat.conf
            run /media/CARD; find /proc/$(cat driver)/fd -lname $node -printf '%.4M\n'; findmnt -no FSTYPE /media/CARD
            setpriv --reuid=4321 --regid=4321 --clear-groups ls /media/CARD 2>/dev/null || echo closed
            """#)
        #expect(output == "\(access)\nfuseblk.swiftfat\nclosed")
    }

    @Test func `The user at the seat gets the card, and no process of its mount stays root`() throws {
        let output = try play(
            #"""
            echo ann:x:4321:4322::/:/bin/sh >>/etc/passwd; echo bob:x:4323:4324::/:/bin/sh >>/etc/passwd
            mkdir -p /run/systemd/seats; echo ACTIVE_UID=4323 >/run/systemd/seats/seat0
            run /media/CARD; stat -c %u:%g /media/CARD
            for id in $(cat driver /proc/$(cat driver)/task/*/children); do grep -E '^(Uid|CapPrm)' /proc/$id/status; done | cut -f2
            """#)
        #expect(output == "4323:4324\n65534\n0000000000000000\n65534\n0000000000000000")
    }

    @Test(arguments: [
        ("mount --bind /dev/null /dev/fuse", "cannot mount on /media/CARD", 1),
        ("echo exclude = yes >/etc/swiftfat.conf", "excludes it", 0),
        ("echo $node /mnt vfat noauto >/etc/fstab", "line 1 of /etc/fstab", 0),
        ("rm /run/udev/data/*", "internal disk", 0),
        ("echo exclude = perhaps >/etc/swiftfat.conf", "line 1", 1),
        ("dd if=/dev/zero of=$node bs=1M count=1 conv=fsync status=none", "FAT", 1),
    ])
    func `A card that is not mounted has the reason on record`(cause: String, reason: String, status: Int) throws {
        let lines = try play(
            #"""
            \#(cause); status=0; swiftfat automount run $name 2>log || status=$?
            echo "$status $(ls /media)"; cat log /run/swiftfat/$name@$(cat /sys/block/$name/diskseq)
            """#
        ).replacing(#"\/"#, with: "/").split(separator: "\n")
        #expect(lines.count == 3 && lines[0] == "\(status) ")
        #expect(lines.dropFirst().allSatisfy { $0.contains(reason) }, "\(lines)")
    }

    @Test func `A change of card ends the old mount and starts the new, and any other change does nothing`() throws {
        let output = try play(
            readOnly: true,
            #"""
            run /media/CARD; swiftfat automount swap $name; ls /media
            change_card; swiftfat automount swap $name 2>>log; run /media/NEXT
            swiftfat automount swap $name; ls /media; swiftfat automount stop $name; swiftfat automount swap $name
            cat asked
            """#)
        #expect(output == "CARD\nNEXT\nstop swiftfat@DEVICE.service\nstart --no-block swiftfat@DEVICE.service")
    }

    @Test func `A reported change leaves the same card mounted, and ends the mount of one that was written to`() throws
    {
        let output = try play(
            readOnly: true,
            #"""
            echo 1 >removable; mount --bind removable /sys/block/$name/removable
            echo text | mcopy -i card.img - ::file; cp card.img next.img; run /media/CARD
            has_sums() { stat /media/CARD >/dev/null && ! grep -qsx sums /proc/$(cat driver)/task/*/comm; }
            eventually has_sums; change_card; swiftfat automount swap $name; cat /media/CARD/file asked
            cat /run/swiftfat/$name@$(cat /sys/block/$name/diskseq); echo
            mmd -i next.img ::DCIM; change_card; swiftfat automount swap $name 2>>log; head -1 asked
            """#)
        #expect(output == "text\n" + #"{"folder":"\/media\/CARD"}"# + "\nstop swiftfat@DEVICE.service")
    }

    @Test func `Bytes that were overwritten in place while the card was away are not served from a cache`() throws {
        let output = try play(
            readOnly: true,
            #"""
            echo 1 >removable; mount --bind removable /sys/block/$name/removable
            for file in open closed; do echo "old $file" | mcopy -i card.img - ::$file; done
            sed 's/old open/new open/; s/old closed/new closed/' card.img >next.img; run /media/CARD
            has_sums() { stat /media/CARD >/dev/null && ! grep -qsx sums /proc/$(cat driver)/task/*/comm; }
            eventually has_sums; exec 7</media/CARD/open; cat /media/CARD/{open,closed}
            change_card; cat /media/CARD/closed
            eventually python3 -c 'import os; exit(os.pread(7, 99, 0) != b"new open\n")'
            """#)
        #expect(output == "old open\nold closed\nnew closed")
    }

    @Test func `An open file gets the new bytes although nothing asks the driver, which then rests again`() throws {
        let output = try play(
            readOnly: true,
            #"""
            echo 1 >removable; mount --bind removable /sys/block/$name/removable
            echo old | mcopy -i card.img - ::file; sed 's/old$/new/' card.img >next.img; run /media/CARD
            lacks_thread() { stat /media/CARD >/dev/null && ! grep -qsx $1 /proc/$(cat driver)/task/*/comm; }
            eventually lacks_thread sums; exec 7</media/CARD/file; cat <&7
            change_card
            python3 -c 'import os, time
            while os.pread(7, 4, 0) != b"new\n": time.sleep(0.02)'
            exec 7<&-; eventually lacks_thread reader
            """#)
        #expect(output == "old")
    }

    @Test(arguments: [
        ("options = flush", true), ("exclude = yes", false), ("exclude = perhaps", false),
        ("[label CARD]\\nexclude = yes", false), ("[label NEXT]\\nexclude = yes", true),
        ("exclude = yes\\n[label CARD]\\nexclude = no", true),
    ])
    func `The desktop mounts with our driver unless the settings exclude the card`(settings: String, isOurs: Bool)
        throws
    {
        let output = try play(
            #"""
            printf '\#(settings)\n' >/etc/swiftfat.conf
            if swiftfat automount admit $name 2>log; then echo true; else echo false; fi
            """#)
        #expect(output == "\(isOurs)")
    }

    @Test func `A new card that was refused while the old one was mounted gets another try`() throws {
        let output = try play(
            readOnly: true,
            #"""
            mkdir /run/swiftfat; touch /run/swiftfat/$name.stale
            record=/run/swiftfat/$name@$(cat /sys/block/$name/diskseq)
            echo '{"refusal":"in use"}' >$record; swiftfat automount swap $name; cat asked
            echo unmounted; echo '{}' >$record; touch /run/swiftfat/$name.stale; swiftfat automount swap $name; cat asked
            """#)
        #expect(
            output == "start --no-block swiftfat@DEVICE.service\nunmounted\nstart --no-block swiftfat@DEVICE.service")
    }

    @Test func `A new card waits for a program that holds on to the old one, also across a restart`() throws {
        let output = try play(
            readOnly: true,
            #"""
            run /media/CARD; exec 3</media/CARD; change_card
            swiftfat automount swap $name 2>>log 3<&- & eventually grep -q "waiting for programs.*: bash (1)" log
            kill $!; wait $! 2>/dev/null || true; cat asked
            echo closing; exec 3<&-; swiftfat automount swap $name 2>>log; tail -n +2 asked
            ls /run/swiftfat | grep -c stale || true
            """#)
        #expect(output == "stop swiftfat@DEVICE.service\nclosing\nstart --no-block swiftfat@DEVICE.service\n0")
    }
}
