import Testing

@Suite(.needsFuse) struct NameTests {
    @Test(arguments: Medium.bothFamilies)
    func `Every spelling of a name is the same file, at once`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; mkdir m/Dir; echo one >m/Dir/File
            same one "$(cat m/Dir/File)"; same "$(stat -c %i m/Dir/File)" "$(stat -c %i m/DIR/file)"
            echo two >>m/dir/FILE; same $'one\ntwo' "$(cat m/Dir/File)"
            echo 3 >m/Dir/FILE; same "3 2" "$(cat m/Dir/File) $(stat -c %s m/Dir/File)"
            fails "same file" cp m/Dir/File m/Dir/FILE
            chmod -w m/Dir/file; same 444 "$(stat -c %a m/Dir/File)"; chmod +w m/Dir/File
            calls <<'END'
            for _ in range(30):
                os.unlink("m/DIR/file")
                assert not os.path.exists("m/Dir/File")
                open("m/Dir/File", "w").write("old")
                open("m/Dir/new", "w").write("new")
                os.rename("m/Dir/new", "m/dir/FILE")
                assert open("m/Dir/File").read() == "new" and not os.path.exists("m/Dir/new")
                os.rename("m/Dir/FILE", "m/Dir/fILE")
                assert os.listdir("m/Dir") == ["fILE"]
                os.rename("m/Dir/fILE", "m/Dir/File")
            os.rename("m/Dir", "m/DIR")
            END
            remount; same "DIR File" "$(names m) $(names m/dir)"; down
            """#)
    }

    @Test(arguments: Medium.images)
    func `A name that was removed under another spelling is gone, even while its file is open`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up
            calls <<'END'
            for _ in range(60):
                with open("m/File", "w+") as old:
                    old.write("old")
                    old.flush()
                    os.unlink("m/FILE")
                    open("m/File", "w").write("new")
                    assert os.pread(old.fileno(), 9, 0) == b"old" and os.fstat(old.fileno()).st_nlink == 0
                    assert os.listdir("m") == ["File"] and open("m/file").read() == "new"
            END
            down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `A name that was renamed under another spelling never leads to the file again`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up
            calls <<'END'
            for _ in range(60):
                open("m/Draft", "w").write("precious")
                os.rename("m/DRAFT", "m/Final")
                os.stat("m/Final")
                open("m/Draft", "w").close()
                assert open("m/Final").read() == "precious"
                os.unlink("m/Final")
            END
            down
            """#)
    }

    @Test(arguments: Medium.images)
    func `Appends under two spellings do not overwrite each other`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up
            calls <<'END'
            stored = os.open("m/Log", os.O_RDWR | os.O_APPEND | os.O_CREAT)
            other = os.open("m/LOG", os.O_WRONLY | os.O_APPEND)
            for file, byte in [(stored, b"a"), (other, b"b")] * 3: os.write(file, byte)
            END
            same ababab "$(cat m/Log)"; down
            """#)
    }

    @Test(arguments: ["m/File", "m/FILE"])
    func `A page that is dirty through a mapping does not undo a later write`(spelling: String) throws {
        try play(
            on: Medium.images[0],
            #"""
            up; echo 0123456789 >m/File
            calls <<'END'
            writer = os.open("\#(spelling)", os.O_WRONLY)
            view = mmap.mmap(os.open("m/File", os.O_RDWR), 0)
            view[0:1] = b"M"
            os.pwrite(writer, b"W", 5)
            view.flush()
            END
            remount; same M1234W6789 "$(cat m/File)"; down
            """#)
    }

    @Test func `A page that is dirty through a mapping does not undo a later truncation`() throws {
        try play(
            on: Medium.images[0],
            #"""
            up; echo 0123456789 >m/File
            calls <<'END'
            view = mmap.mmap(os.open("m/File", os.O_RDWR), 0)
            view[0:1] = b"M"
            os.truncate("m/FILE", 3)
            view.flush()
            END
            remount; same M12 "$(cat m/File)"; down
            """#)
    }

    @Test func `A folder that is in use can be moved on after a move under another spelling`() throws {
        try play(
            on: Medium.images[0],
            #"""
            up; mkdir -p m/one/sub m/two m/three
            calls <<'END'
            folder = os.open("m/one/sub", os.O_RDONLY)
            os.rename("m/ONE/sub", "m/TWO/sub")
            os.rename("m/two/sub", "m/three/sub")
            os.mkdir("inner", dir_fd=folder)
            END
            same inner "$(names m/three/sub)"; down
            """#)
    }

    @Test func `A working folder stays usable when it is renamed under another spelling`() throws {
        try play(
            on: Medium.images[0],
            #"""
            up; mkdir m/name0
            calls <<'END'
            os.chdir("m/name0")
            for n in range(50):
                os.rename(f"../NAME{n}", f"../name{n + 1}")
                open(f"file{n}", "w").close()
                assert len(os.listdir(f"../name{n + 1}")) == n + 1 and not os.path.exists(f"../name{n}")
            END
            down
            """#)
    }

    @Test func `Mount points that differ only in how an accent is composed are told apart`() throws {
        try play(
            on: Medium.images[0],
            #"""
            composed=$'Caf\u00e9' decomposed=$'Cafe\u0301'
            mkdir "$composed" "$decomposed"; cp v.img w.img
            swiftfat mount v.img "$composed"; swiftfat mount w.img "$decomposed"
            swiftfat unmount "$composed"
            left=$(findmnt -no SOURCE "$composed" || true)$(findmnt -no SOURCE "$decomposed" || true)
            swiftfat unmount "${left}"; same "$PWD/w.img" "$left"
            """#)
    }

    @Test func `A folder that is open survives a rename under another spelling`() throws {
        try play(
            on: Medium.images[0],
            #"""
            up; mkdir -p m/top/sub
            calls <<'END'
            folder = os.open("m/top/sub", os.O_RDONLY)
            os.rename("m/TOP/sub", "m/TOP/new")
            assert os.fstat(folder).st_ino == os.stat("m/top/new").st_ino
            END
            down
            """#)
    }

    @Test(arguments: Medium.images)
    func `Names are compared unit by unit, through the up-case table`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            list=(straße STRASSE ÿ µ ıi II ǆ ﬁn FIN ａｂｃ é $'e\u0301' 📷.jpg "$(printf '世%.0s' {1..255})")
            up; for name in "${list[@]}"; do echo "$name" >"m/$name"; done; remount
            for name in "${list[@]}"; do same "$name" "$(cat "m/$name")"; done
            same "ÿ ａｂｃ é" "$(cat m/Ÿ) $(cat m/ＡＢＣ) $(cat m/É)"
            same ${#list[@]} "$(names m | wc -w)"; down
            """#)
    }

    @Test func `A long name can be opened by its alias, and a lower-case one needs none`() throws {
        try play(
            #"""
            make_volume fat16; echo a >a; mcopy -i v.img a ::lower.txt; up
            echo long >"m/A long name.html"
            same "A long name.html lower.txt, long" "$(names m), $(cat m/ALONGN~1.HTM)"; down
            holds "$(mdir -i v.img)" "ALONGN~1 HTM"
            """#)
    }

    @Test(arguments: [("850", "ÕÕÕ.TXT"), ("437", "σσσ.TXT"), ("866", "ххх.TXT")])
    func `Short names are read in the chosen code page`(page: String, name: String) throws {
        try play(
            #"""
            make_volume fat12; echo text >a; mcopy -i v.img a ::XXX.TXT
            poke "$(offset_of 'XXX     TXT')" '\x05\xE5\xE5'
            up -o codepage=\#(page)
            same "\#(name) text" "$(names m) $(cat m/\#(name))"
            echo more >>m/\#(name); down
            """#)
    }

    @Test(arguments: [
        ("lower", "plain.txt", true), ("win95", "PLAIN.TXT", true), ("winnt", "PLAIN.TXT", false),
        ("mixed", "PLAIN.TXT", true),
    ])
    func `The shortname option decides how short names are shown and made`(
        style: String, shown: String, makesLongName: Bool
    ) throws {
        try play(
            #"""
            make_volume fat12; touch a; mcopy -i v.img a ::PLAIN.TXT; up -o shortname=\#(style)
            same \#(shown) "$(names m)"; touch m/new.txt; down
            same \#(makesLongName ? 15 : 0) "$(peek $(($(offset_of 'PLAIN   TXT') + 32 + 11)) 1 | sed s/32/0/)"
            """#)
    }

    @Test(arguments: ["fat32 64M -s1", "exfat 64M"])
    func `Old bytes in free clusters never show as files`(format: String) throws {
        try play(
            #"""
            noise 64M >v.img; make_volume \#(format); mkdir -p tree/d; touch tree/{,d/}"a rather long name "{1..500}
            up; cp -r tree/. m; remount
            same "$(names tree) $(names tree/d)" "$(names m) $(names m/d)"; down
            """#)
    }

    @Test func `An exFAT folder goes on past 65,536 entries`() throws {
        try play(
            #"""
            # Each of these names takes 16 entries.
            make_volume exfat; up; mkdir m/d; seq -f m/d/%0210g 4200 | xargs touch
            remount; same 4200 "$(names m/d | wc -w)"; down
            """#)
    }

    @Test func `A FAT folder is full at 65,536 entries, and a fixed root sooner`() throws {
        try play(
            #"""
            make_volume fat16 64M -r 512
            # Making them all through a mount would take long, so a file of records is turned into a folder.
            calls <<'END'
            record = lambda name, kind, cluster: struct.pack("<11sB12xHHI", name, kind, 33, cluster, 0)
            dots = record(b".".ljust(11), 16, 2) + record(b"..".ljust(11), 16, 0)
            open("records", "wb").write(dots + b"".join(record(b"%08dTXT" % n, 32, 0) for n in range(65_400)))
            END
            truncate -s %2048 records; mcopy -i v.img records ::FOLDER
            at=$(offset_of 'FOLDER     '); poke $((at + 11)) '\x10'; poke $((at + 28)) '\0\0\0\0'
            up; touch m/FOLDER/000{65400..65533}.TXT
            fails "No space" touch m/FOLDER/00065534.TXT
            rm m/FOLDER/00000007.TXT; touch m/FOLDER/00065534.TXT; rm -f m/FOLDER/00065534.TXT
            touch m/{1..511}; fails "No space" touch m/512
            swiftfat unmount m
            same 65533 "$(mdir -b -i v.img ::FOLDER | wc -l)"
            """#)
    }
}
