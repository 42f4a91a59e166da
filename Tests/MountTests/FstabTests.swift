import Testing

/// What mount(8) and fsck(8) ask of the helpers.
@Suite(.needsFuse) struct FstabTests {
    private let helpers = #"""
        for name in mount fsck; do ln -s "$(command -v swiftfat)" $name.swiftfat; done; make_volume fat16

        """#

    @Test(.needsRoot) func `The helper mounts in the namespace that it is given`() throws {
        try play(
            helpers + #"""
                unshare --mount sleep 170 & other=$!
                is_apart() { [[ $(readlink /proc/$other/ns/mnt) != "$(readlink /proc/self/ns/mnt)" ]]; }
                eventually is_apart
                for namespace in $other /proc/$other/ns/mnt; do
                    ./mount.swiftfat "$PWD/v.img" "$PWD/m" -N $namespace; is_unmounted
                    nsenter -t $other -m touch "$PWD/m/a"; nsenter -t $other -m swiftfat unmount "$PWD/m"
                done
                holds "$(mdir -b -i v.img)" /a; fails "Name a process id" ./mount.swiftfat v.img m -N v.img
                nsenter -t $other -m umount --lazy /proc
                fails "no /proc that shows this process" ./mount.swiftfat "$PWD/v.img" "$PWD/m" -N $other
                """#)
    }

    @Test func `nofail excuses an absent device, and nothing else`() throws {
        try play(
            helpers + #"""
                for source in none none/a v.img/a link:none; do
                    same "" "$(./mount.swiftfat $source m -o rw,nofail 2>&1)"; fails swiftfat: ./mount.swiftfat $source m
                done
                fails "Make the folder" ./mount.swiftfat none folder -o nofail
                truncate -s 1M blank; fails FAT ./mount.swiftfat blank m -o nofail; is_unmounted
                ./mount.swiftfat v.img m -o nofail,iocharset=ascii; touch m/é; down
                """#)
    }

    @Test(.needsRoot, arguments: ["rw", "ro"])
    func `A line for a whole disk is mounted once, however often it is asked for`(access: String) throws {
        try play(
            helpers + #"""
                swiftfat format v.img --table mbr --force >/dev/null; attach --partscan; partx -u $volume
                for turn in 1 2; do ./mount.swiftfat $volume m -o \#(access); done
                same "${volume}p1" "$(findmnt -no SOURCE m)"; umount m; is_unmounted
                """#)
    }

    @Test(.needsRoot) func `With nosymfollow, a link can be read and not followed`() throws {
        try play(
            helpers + #"""
                up -o mfsymlinks,nosymfollow,noexec; echo text >m/a; ln -s a m/link; same a "$(readlink m/link)"
                fails "Too many levels" cat m/link; holds "$(findmnt -no OPTIONS m)" nosuid,nodev,noexec,noatime,nosymfollow
                swiftfat mount $volume m -o remount,ro; fails "Too many levels" cat m/link
                swiftfat mount $volume m -o remount,symfollow; same text "$(cat m/link)"; down
                """#)
    }

    @Test(.needsRoot) func `A user whom fstab admits is told which right is missing`() throws {
        try play(
            helpers + #"""
                rm mount.swiftfat; cp "$(command -v swiftfat)" mount.swiftfat; chmod 755 .; chmod 600 v.img
                user() { setpriv --reuid 500 --regid 500 --clear-groups ./mount.swiftfat v.img m -o "$1"; }
                fails "cannot open v.img: fstab lets users" user rw,noexec,user; holds "$said" x-systemd.automount
                chown 500 v.img; fails "Give the folder to this user" user users
                """#)
    }

    @Test func `The checker takes its code page from the command line, or else from fstab`() throws {
        try play(
            helpers + #"""
                echo text >AAA.TXT; mcopy -i v.img AAA.TXT ::; at=$(offset_of 'AAA     TXT')
                poke "$at" '\x9d\x9d\x9d'; poke $((at + 28)) '\x00\x00\x01'
                export FSTAB_FILE=$PWD/fstab PATH=$PWD:$PATH
                echo "$PWD/v.img /mnt vfat codepage=850 0 2" >fstab
                fails "/¥¥¥.TXT" fsck.swiftfat "$PWD/v.img"; fails "/ØØØ.TXT" fsck.swiftfat -c 850 v.img
                printf '%s\n' nonsense "$PWD/v.img /mnt swiftfat nofail,codepage=850 0 2" >fstab
                fails "/ØØØ.TXT" fsck -T -M -n "$PWD/v.img"; fails "/¥¥¥.TXT" fsck.swiftfat --codepage 437 "$PWD/v.img"
                """#)
    }
}
