import Testing

/// How a command finds the driver of a mount.
@Suite(.needsRoot) struct ControlTests {
    @Test(arguments: ["bind", "listen"])
    func `A mount that has only just shown can be unmounted`(slowCall: String) throws {
        try play(
            #"""
            make_volume fat12
            strace -f -o /dev/null -e trace=\#(slowCall) -e inject=\#(slowCall):delay_enter=1s swiftfat mount -f v.img m &
            eventually is_mounted; swiftfat unmount m; wait $!
            """#)
    }

    @Test func `The driver that had a mount's number before is not taken for its own`() throws {
        try play(
            #"""
            make_volume fat12; cp v.img next.img
            for _ in {1..6}; do
                up_in_foreground; kill -STOP $driver; trap 'kill -CONT $driver' EXIT; umount --no-canonicalize "$PWD/m"
                swiftfat mount next.img m; timeout 30 swiftfat unmount m
                kill -CONT $driver; trap - EXIT; wait $driver
            done
            """#)
    }

    @Test func `A mount that ends while all are listed is left out, even if another gets its number`() throws {
        try play(
            #"""
            make_volume fat12; cp v.img second.img; cp v.img third.img; mkdir n o
            up_in_foreground; swiftfat mount second.img n; kill -STOP $driver; trap 'kill -CONT $driver' EXIT
            swiftfat status >listed & status=$!
            is_asking() { [[ $(find /proc/$status/fd -lname 'socket:*' 2>/dev/null) ]]; }
            eventually is_asking; swiftfat unmount n; swiftfat mount third.img o
            kill -CONT $driver; trap - EXIT; wait $status
            same "$PWD/v.img on $PWD/m: safe to pull out" "$(grep ' on ' listed)"
            """#)
    }

    @Test func `A stranger's socket that takes no connection holds up no command`() throws {
        try play(
            #"""
            make_volume fat12; up
            calls "$(findmnt -no MAJ:MIN m | xargs)" "$PWD/m" <<'END'
            import socket, zlib
            number, folder = sys.argv[1:]
            os.seteuid(65534)
            held = []
            for name in (f"\0swiftfat/{number}/z", f"\0swiftfat/mounting/{zlib.crc32(folder.encode())}/z"):
                held += [socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)]
                held[-2].bind(name); held[-2].listen(0); held[-1].connect(name)
            os.seteuid(0)
            assert os.system("timeout 30 swiftfat unmount m") == 0
            END
            """#)
    }
}
