import Testing

/// Boards that pose as sticks, played by a loop device.
@Suite(.needsFuse, .needsRoot) struct BoardMountTests {
    private let board = #"""
        make_volume fat16; echo UF2 >INFO_UF2.TXT; mcopy -i v.img INFO_UF2.TXT ::; attach; noise 200K >firmware
        leave() { cp v.img taken.img; truncate -s 0 v.img; losetup --set-capacity $volume; }

        """#

    @Test func `A board shows in status and the log, and a stick that merely has its file is none`() throws {
        try play(
            board + #"""
                up_in_foreground -o board=uf2; same uf2 "$(field board status m)"; holds "$(swiftfat status m)" "Board      uf2"
                holds "$(cat log)" "treated as a UF2 board"; cp firmware m/; down; mtype -i v.img ::firmware | cmp - firmware
                up; same "" "$(field board status m)"
                remount -o board=circuitpython; same circuitpython "$(field board status m)"; down
                """#)
    }

    @Test(arguments: ["async", "sync"])
    func `A board that leaves with all the data is a success`(option: String) throws {
        try play(
            board + #"""
                up_in_foreground -o board=uf2,\#(option); exec 3>m/new.uf2; cat firmware >&3; leave; touch m/new.uf2; exec 3>&-
                python3 -c 'assert open("firmware", "rb").read() in open("taken.img", "rb").read()'
                has_left() { [[ $(field boardHasLeft status m) == true ]]; }
                eventually has_left; holds "$(swiftfat status m)" "has taken its file and left"
                swiftfat unmount m; wait $driver; same 0 "$(grep -ci lost log || true)"
                """#)
    }

    @Test(arguments: ["async", "sync"])
    func `A board that leaves early fails the writer, status and unmount`(option: String) throws {
        try play(
            board + #"""
                up_in_foreground -o board=uf2,\#(option); exec 3>m/new.uf2; cat firmware >&3; leave
                rest() { dd if=firmware bs=64K >&3; }
                fails "Input/output error" rest; exec 3>&-
                holds "$(swiftfat status m)" FAILED; fails lost swiftfat unmount m; is_unmounted
                """#)
    }
}
