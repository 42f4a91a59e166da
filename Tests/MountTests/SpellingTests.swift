import Testing

/// One file under two spellings, and two files whose names differ only in case.
@Suite(.needsFuse) struct SpellingTests {
    /// With `umask=002` the driver checks permissions, and the kernel asks for no attributes before it opens a file.
    private static let checkers = ["rw", "umask=002"]

    @Test(arguments: checkers) func `All spellings share one size, one cache and one lock`(options: String) throws {
        try play(
            on: Medium.images[0],
            #"""
            up -o \#(options); mkdir m/dir; echo one >>m/dir/log; echo two >>m/dir/LOG
            calls <<'END'
            paths = "m/dir/log", "m/dir/LOG", "m/DIR/log"
            files = [os.open(path, os.O_RDWR | os.O_APPEND) for path in paths]
            sink = os.open("m/copy", os.O_RDWR | os.O_CREAT)
            for writer in files:
                for reader in files:
                    end = os.fstat(writer).st_size
                    os.write(writer, b"more")
                    assert os.sendfile(sink, reader, end, 99) == os.copy_file_range(reader, sink, 99, end) == 4
                    os.pwritev(os.open(paths[1], os.O_WRONLY), [b"!"], 0, os.RWF_APPEND)
                    assert os.pread(reader, 99, end) == b"more!"
            views = [mmap.mmap(file, 4) for file in files]
            for n, view in enumerate(views):
                view[0] = n
                assert [other[0] for other in views] == [os.pread(file, 1, 0)[0] for file in files] == [n] * 3
            fcntl.flock(files[0], fcntl.LOCK_EX)
            for file in files[1:]: fails(errno.EAGAIN, fcntl.flock, file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.truncate(paths[2], 0)
            os.write(files[0], b"new")
            assert [open(path).read() for path in paths] == ["new"] * 3

            # No path is walked here, so this is the one way to open an alias.
            alias = os.open(f"/proc/self/fd/{os.open(paths[1], os.O_PATH)}", os.O_WRONLY | os.O_APPEND)
            for file in alias, files[0], alias, files[1]: os.write(file, b"+")
            assert open(paths[0]).read() == "new++++"
            os.rename(paths[0], paths[1])
            END
            same LOG "$(names m/dir)"; down
            """#)
    }

    @Test(arguments: checkers) func `Programs that append under mixed spellings lose no record`(options: String) throws
    {
        try play(
            on: Medium.images[1],
            #"""
            up -o \#(options); touch m/log
            for job in 1 2 3; do
                calls $job <<'END' &
            for n in range(200):
                file = os.open("m/log" if n % 5 else "m/LOG", os.O_APPEND | (os.O_RDWR if n % 2 else os.O_WRONLY))
                os.write(file, f"{sys.argv[1]} {n}\n".encode())
                os.close(file)
            END
            done
            wait; same 600 "$(sort -u m/log | wc -l)"; down
            """#)
    }

    @Test(arguments: checkers) func `Once a rename has returned, nobody opens the file that it replaced`(
        options: String
    )
        throws
    {
        try play(
            on: Medium.images[1],
            #"""
            up -o \#(options); printf 0 >m/file
            calls <<'END'
            import random
            latest, names = memoryview(mmap.mmap(-1, 8)).cast("q"), ["m/file", "m/file", "m/FILE"]
            def read(seed):
                choices = random.Random(seed)
                while (wanted := latest[0]) >= 0:
                    if seed: os.stat(choices.choice(names))
                    assert int(open(choices.choice(names)).read()) >= wanted
                os._exit(0)
            readers = [os.fork() or read(seed) for seed in range(2)]
            choices = random.Random(2)
            try:
                for n in range(1, 300):
                    open("m/draft", "w").write(str(n))
                    os.rename("m/draft", "m/next")
                    # A program may not replace its own draft under another spelling, so another does that.
                    os.spawnlp(os.P_WAIT, "mv", "mv", "m/next", choices.choice(names))
                    latest[0] = n
            finally:
                latest[0] = -1
            assert not any(os.waitpid(reader, 0)[1] for reader in readers)
            END
            down
            """#)
    }

    @Test(arguments: [["a.h", "A.h"], ["doc/a", "Doc/a"]])
    func `A copy that brings two names for one fails, and keeps its source`(paths: [String]) throws {
        try play(
            on: Medium.images[1],
            #"""
            for path in \#(paths.joined(separator: " ")); do mkdir -p "$(dirname from/$path)"; echo $path$RANDOM >from/$path; done
            touch -d 2020-01-01 from/\#(paths[0]); cp -r from kept; up_in_foreground; mkdir m/{cp,force,tar,mv,place,rsync}
            untar() { tar -cC from . | tar -xC m/tar; }
            fails "" cp -r from m/cp; fails "" cp -rf from m/force; fails "" untar; fails "" mv from m/mv
            if command -v rsync >/dev/null; then
                fails "" rsync -rt from/ m/rsync; fails "" rsync -rt --inplace from/ m/place
            fi
            diff -r from kept; holds "$(cat log)" "differ only in case"; down
            """#)
    }

    @Test func `A copier is known by the times that it sets, and in any of its threads`() throws {
        try play(
            on: Medium.images[0],
            #"""
            mkdir from; echo 1 >from/a.h; echo 2 >from/A.h; up; mkdir m/{one,two,both}
            calls <<'END'
            import shutil
            from concurrent.futures import ThreadPoolExecutor
            shutil.copy2("from/a.h", "m")
            fails(errno.EEXIST, shutil.copy2, "from/A.h", "m")
            fails(errno.EEXIST, ThreadPoolExecutor().submit(os.unlink, "m/A.h").result)
            fails(errno.EEXIST, os.truncate, "m/A.h", 0)
            shutil.copy2("from/a.h", "m")
            END
            same 1 "$(cat m/a.h)"
            cp from/a.h m/one; cp from/A.h m/two; fails "File exists" mv m/one/a.h m/two/A.h m/both
            same "1 2" "$(cat m/both/a.h) $(cat m/two/A.h)"; down
            """#)
    }

    @Test func `A copy that starts a program for each file fails too`() throws {
        try play(
            on: Medium.images[0],
            #"""
            mkdir from; echo 1 >from/A.h; echo 2 >from/a.h; up; mkdir m/{xargs,find,loop,one,two,both}
            copy_each() { printf '%s\n' from/A.h from/a.h | xargs -n1 cp -t m/xargs; }
            fails "File exists" copy_each; same 1 "$(cat m/xargs/a.h)"
            cp from/A.h m/one; cp from/a.h m/two; find m/one m/two -type f -exec mv {} m/both \; 2>log
            holds "$(cat log)" "File exists"; same "1 2" "$(cat m/both/a.h) $(cat m/two/a.h)"
            mv from/A.h m/loop; fails "File exists" mv from/a.h m/loop
            same "1 2" "$(cat m/loop/a.h) $(cat from/a.h)"; down
            """#)
    }

    @Test(arguments: ["m/Music", "m/MUSIC"]) func `rsync never deletes what it has taken for its copy`(target: String)
        throws
    {
        try play(
            on: Medium.images[1],
            #"""
            up; mkdir m/Music
            for way in after delay; do
                rm -rf from; mkdir -p from/{album,empty}; for name in song edited gone album/one; do echo $name >from/$name; done
                rsync -rt --delete from/ \#(target)
                for name in song edited album empty; do mv from/$name from/${name^}; done
                rm from/gone; echo more >>from/Edited
                fails "File exists" rsync -rt --delete-$way from/ \#(target)
                same "album edited empty song" "$(names m/Music)"; same album/one "$(cat m/Music/album/one)"
                rsync -rt --delete from/ \#(target); diff -r from m/Music
                rm -r m/Music/*
            done
            down
            """#)
    }

    @Test func `A move that was refused is refused again, since the first file's source is gone`() throws {
        try play(
            on: Medium.images[0],
            #"""
            mkdir from; echo 1 >from/A.h; echo 2 >from/a.h; up
            fails "File exists" mv from/A.h from/a.h m; fails "File exists" mv from/a.h m
            same "1 2" "$(cat m/A.h) $(cat from/a.h)"; rm m/A.h; mv from/a.h m; down
            """#)
    }

    @Test func `Folders that differ in case merge, and a program can remove what it lists`() throws {
        try play(
            on: Medium.images[0],
            #"""
            mkdir -p from/{Docs,docs}; touch from/Docs/a from/docs/b; up; tar -cC from . | tar -xC m
            same "a b" "$(names m/docs)"; rm -r m/docs
            calls <<'END'
            import shutil, tempfile
            for spelling in "m/Logs", "m/logs":
                os.mkdir("m/Logs")
                open("m/Logs/CONFIG.TXT", "w").close()
                drafts = [tempfile.mkstemp(dir=folder)[1] for folder in ("m/Logs", "m/Logs", "m/logs")]
                os.replace(drafts[0], "m/Logs/config.txt")
                shutil.rmtree(spelling)
            END
            same "" "$(names m)"; down
            """#)
    }

    @Test func `Any other program that saves under another spelling replaces the file`() throws {
        try play(
            on: Medium.images[0],
            #"""
            echo 1 >a; echo 2 >b; up; cp a m/KERNEL.IMG; cp b m/kernel.img; same 2 "$(cat m/Kernel.img)"
            echo old >m/Save; echo new >m/save; same new "$(cat m/SAVE)"
            calls <<'END'
            for text in "abc":
                open("m/draft", "x").write(text)
                os.rename("m/draft", "m/SAVE")
                open("m/SAVE", "w").write(text * 2)
            os.rename("m/kernel.img", "m/old")
            os.unlink("m/OLD")
            END
            same "Save cc" "$(names m) $(cat m/Save)"; rm m/sAVE; down
            """#)
    }
}
