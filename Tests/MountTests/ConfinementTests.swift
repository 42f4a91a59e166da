import Testing

/// What a driver may no longer do once it reads a medium, and what must work all the same.
@Suite(.needsFuse) struct ConfinementTests {
    @Test(arguments: [
        ("none", "read create remove socket connect connect-locally code ioctl signal fork thread execute"),
        ("landlock", "thread "), ("all", "thread "),
    ])
    func `A confined process opens no file, starts no program and makes no connection`(means: String, allowed: String)
        throws
    {
        try play(
            #"""
            chmod 777 .; echo a >file; cp /bin/echo program
            same "\#(allowed)" "$(ConfinementProbe \#(means) "$PWD")"
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `Every thread of a driver is confined, and its broker does not hold the medium`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up_in_foreground; noise 1M >m/a; sync m/a
            same "1 2" "$(sed -nE 's/^(NoNewPrivs|Seccomp):\s*//p' /proc/$driver/task/*/status | sort -u | xargs)"
            broker=$(xargs </proc/$driver/task/$driver/children)
            holders() { find /proc/$driver/fd /proc/$broker/fd -lname "$1" | cut -d/ -f3 | xargs; }
            same "$driver $driver" "$(holders "$(realpath $volume)") $(holders /dev/fuse)"
            down; wait $driver; eventually has_ended $broker
            """#)
    }

    /// For each process in a mount's trace that confines itself, says whether it first read `$1` before or after that.
    private static let readers = #"""
        readers() {
            awk -v medium="$1" '
                $2 ~ /^seccomp\(/ { confined[$1] = 1 }
                $2 ~ /^(read|pread64)\(/ && index($2, medium) && !first[$1] { first[$1] = confined[$1] ? "after" : "before" }
                END { for (id in confined) if (confined[id]) print first[id] }' trace | xargs
        }
        traced() { strace -f -yy -o trace -e trace=read,pread64,seccomp swiftfat mount -f "$@" & }

        """#

    @Test(.needsRoot) func `Not even the partition table is read before the confinement`() throws {
        try play(
            Self.readers + #"""
                swiftfat format v.img --size 8M --table gpt >/dev/null
                traced v.img m; eventually is_mounted; swiftfat unmount m; wait $!
                same "after after" "$(readers v.img)"
                """#)
    }

    @Test(.needsRoot) func `Nor is a link`() throws {
        try play(
            Self.readers + #"""
                make_volume fat12; swiftfat serve v.img socket >/dev/null & eventually test -S socket
                traced link:socket m; eventually is_mounted; swiftfat unmount m; wait $!
                same "after" "$(readers UNIX-STREAM)"
                """#)
    }

    @Test(.needsRoot) func `The system's zone and a code page still work`() throws {
        try play(
            #"""
            make_volume fat16; mkdir etc; cp -a /etc/{passwd,group,ld.so.cache,alternatives} etc/
            cp /usr/share/zoneinfo/Asia/Tokyo etc/localtime
            apart '
                mount --bind etc /etc; env -u TZ swiftfat mount v.img m -o codepage=866
                touch -d "2020-01-02 03:04 UTC" m/ПРИВЕТ.TXT; swiftfat unmount m'
            holds "$(mdir -i v.img ::)" "2020-01-02  12:04"
            holds "$(od -An -v -tx1 v.img | tr -d ' \n')" 8f9088828592
            """#)
    }

    @Test(.needsRoot) func `Without the system's code pages, a mount is refused with the cause`() throws {
        try play(
            #"""
            make_volume fat16; mkdir empty
            said=$(apart '
                for modules in /usr/lib/*/gconv; do mount --bind empty $modules; done
                swiftfat mount v.img m || swiftfat mount v.img m -o codepage=850 || true' 2>&1)
            holds "$said" "code page 437 is not known to this system"
            holds "$said" "They are among glibc's gconv modules"
            holds "$said" "code page 850 is not known to this system"
            """#)
    }

    @Test(.needsRoot) func `The log still works, also after the system's logger has been restarted`() throws {
        try play(
            #"""
            make_volume fat16; mkdir dev; cp -a /dev/{null,fuse} dev/
            cat >logger.py <<'END'
            import socket, sys
            log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            log.bind("dev/log")
            print(log.recv(4096).decode())
            END
            apart '
                listen() { rm -f dev/log; timeout 60 python3 logger.py >>heard & until [[ -S dev/log ]]; do sleep 0.02; done; }
                mount --bind dev /dev
                listen; swiftfat mount v.img m; wait $!
                listen; swiftfat unmount m; wait $!'
            holds "$(sed -n 1p heard)" "FAT16 mounted on $PWD/m"; holds "$(sed -n 2p heard)" "unmounted from $PWD/m"
            """#)
    }

    /// autofs, as behind `x-systemd.automount`, would make any other wait for this very mount.
    @Test(.needsRoot) func `The mount is made from the process group of its caller`() throws {
        try play(
            #"""
            make_volume fat12
            strace -f -o trace -e trace=mount,setsid,setpgid swiftfat mount -f v.img m &
            eventually is_mounted; swiftfat unmount m; wait $!
            same "mount setsid" "$(grep -oE '^[0-9]+ +(mount|set[a-z]+)' trace | awk '{ print $2 }' | xargs)"
            """#)
    }

    @Test func `A link that breaks is connected again`() throws {
        try play(
            #"""
            make_volume fat16; noise 300K >a
            swiftfat serve v.img far >/dev/null & eventually test -S far
            cat >relay.py <<'END'
            import select, socket
            near = socket.socket(socket.AF_UNIX)
            near.bind("near")
            near.listen()
            while True:
                with near.accept()[0] as host, socket.socket(socket.AF_UNIX) as far:
                    print("connected", flush=True)
                    far.connect("far")
                    budget = 200_000
                    while budget > 0:
                        source = select.select([host, far], [], [])[0][0]
                        if not (data := source.recv(4096)):
                            break
                        (far if source is host else host).sendall(data)
                        budget -= len(data)
            END
            umask 077; python3 relay.py >connections & eventually test -S near
            swiftfat mount link:near m; cp a m/; swiftfat unmount m
            mcopy -i v.img ::a b; cmp a b; (($(wc -l <connections) > 1))
            """#)
    }

    @Test(.needsRoot) func `Where the kernel refuses fuseblk, a device is mounted all the same, and closing waits`()
        throws
    {
        try play(
            #"""
            make_volume fat16; attach; noise 3M >a
            strace -f -o /dev/null -e trace=mount -e inject=mount:error=EBUSY:when=1 swiftfat mount -f $volume m 2>log &
            eventually is_mounted; same fuse.swiftfat "$(findmnt -no FSTYPE m)"
            cp a m/; cp v.img copy.img; mcopy -i copy.img ::a b; cmp a b
            holds "$(cat log)" "closing a file waits"; down; wait $!
            """#)
    }
}
