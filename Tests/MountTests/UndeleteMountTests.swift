import Testing

@Test(.needsFuse) func `Undelete refuses a mounted volume and a folder on it, and then finds what was removed there`()
    throws
{
    try play(
        #"""
        make_volume exfat; up -o nodiscard; seq 50000 >original; cp original 'm/A file.txt'; rm 'm/A file.txt'
        refused 'Unmount it first: whatever is written to it' undelete v.img
        refused 'on the volume itself' undelete v.img --to m/new/folder
        same '' "$(ls -A m)"; swiftfat unmount m
        up -o nodiscard; echo hello >'m/A note.txt'; swiftfat unmount m
        swiftfat undelete v.img --to out >/dev/null; cmp original 'out/whole/A file.txt'
        """#)
}

@Test(.needsFuse, arguments: ["fat16", "exfat"], ["", "-o async"])
func `A mounted image keeps nothing of what is removed or replaced`(
    format: String, options: String
) throws {
    try play(
        #"""
        make_volume \#(format); up \#(options); mkdir -p m/tree/inner
        for name in removed replaced rewritten cut tree/inner/deep; do seq -f "secret-$name-%g" 9000 >"m/$name"; done
        echo kept >m/kept; echo named >'m/Private name'; echo new >m/draft; remount \#(options)
        gone() { same 0 "$(tr -d '\0' <v.img | grep -caF "$1")"; }
        for name in removed replaced rewritten cut tree; do grep -qaF "secret-$name" v.img; done
        rm m/removed; eventually gone secret-removed
        mv m/draft m/replaced; eventually gone secret-replaced
        echo short >m/rewritten; gone secret-rewritten
        truncate -s 7 m/cut; gone secret-cut
        rm -r m/tree; eventually gone secret-tree
        mv 'm/Private name' m/public; gone riva
        same "kept new short named secret-" "$(cat m/{kept,replaced,rewritten,public,cut} | xargs)"
        down; holds "$(swiftfat undelete v.img)" "Found no deleted files"
        """#)
}
