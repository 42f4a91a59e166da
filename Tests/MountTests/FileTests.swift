import FATSupport
import Testing

@Suite(.needsFuse) struct FileTests {
    @Test(arguments: Medium.everyFormat)
    func `A tree comes back as it was copied, and deleting it frees all its space`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            make_tree; up
            same $format "$(field type info v.img)"
            empty=$(free_clusters)
            cp -a tree m/; remount
            diff -r tree m/tree
            rm -r m/tree; remount
            same "$empty" "$(free_clusters)"; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `A small file comes with its opening, and later changes are still seen`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; noise 5000 >a
            calls <<'END'
            wanted = open("a", "rb").read()
            def is_cached(file):
                view, pages = mmap.mmap(file, 0, mmap.MAP_PRIVATE), ctypes.create_string_buffer(2)
                assert ctypes.CDLL(None).mincore(ctypes.byref(ctypes.c_char.from_buffer(view)), 5000, pages) == 0
                return pages.raw[0] & 1
            # A handle that only writes leaves the kernel no pages. They are offered only while the driver is idle.
            is_offered = [int(part) for part in os.uname().release.split(".")[:2]] >= [6, 12]
            for attempt in range(200 if is_offered else 1):
                open("m/new", "wb").write(wanted)
                os.rename("m/new", "m/a")
                if was_cached := is_cached(file := os.open("m/a", os.O_RDONLY)): break
            assert was_cached == is_offered and os.pread(file, 9000, 0) == wanted
            assert mmap.mmap(file, 0, prot=mmap.PROT_READ)[:] == wanted
            open("m/A", "r+b").write(b"new")
            assert os.pread(file, 9000, 0) == b"new" + wanted[3:]
            os.truncate("m/a", 2)
            assert open("m/a", "rb").read() == b"ne"
            END
            down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `Open files outlive their names, and mapped changes are stored`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; empty=$(free_clusters)
            calls <<'END'
            gone = os.open("m/gone", os.O_RDWR | os.O_CREAT)
            os.write(gone, b"a" * 100_000)
            os.unlink("m/gone")
            open("m/gone", "wb").write(b"b" * 100_000)
            os.write(gone, b"c")
            os.posix_fadvise(gone, 0, 0, os.POSIX_FADV_DONTNEED)
            assert os.pread(gone, 200_000, 0) == b"a" * 100_000 + b"c" and os.fstat(gone).st_nlink == 0
            moved = os.open("m/old", os.O_RDWR | os.O_CREAT)
            inode = os.fstat(moved).st_ino
            os.mkdir("m/d")
            os.rename("m/old", "m/d/new")
            os.ftruncate(moved, 9000)
            view = mmap.mmap(moved, 9000)
            os.close(moved)
            view[8995:] = b"hello"
            assert os.stat("m/d/new").st_ino == inode
            END
            remount
            same "9000 hello" "$(stat -c %s m/d/new) $(tr -d '\0' <m/d/new)"
            rm -r m/d m/gone; eventually has_free_clusters "$empty"; down
            """#)
    }

    @Test(arguments: Medium.images)
    func `Mistakes get the errno values of Linux`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; mkdir -p m/full/inner m/empty; echo a >m/a; echo b >m/b
            calls <<'END'
            os.chdir("m")
            fails(errno.ENOTEMPTY, os.rmdir, "full")
            fails(errno.ENOTEMPTY, os.rename, "empty", "full")
            fails(errno.EINVAL, os.rename, "full", "FULL/inner/self")
            fails(errno.EISDIR, os.rename, "a", "EMPTY")
            fails(errno.ENOTDIR, os.rename, "empty", "A")
            fails(errno.EEXIST, os.mkdir, "A")
            fails(errno.EEXIST, os.open, "A", os.O_CREAT | os.O_EXCL)
            fails(errno.EEXIST, rename, "a", "B", 1)
            fails(errno.EINVAL, rename, "a", "b", 4)
            fails(errno.ENAMETOOLONG, open, "n" * 256, "w")
            for name in ["a:b", "a?", "a\x01", b"\xff"]: fails(errno.EINVAL, open, name, "w")
            for link in [os.symlink, os.link]: fails(errno.EPERM, link, "a", "link")
            fails(errno.EPERM, os.mkfifo, "pipe")
            rename("a", "c", 1)
            os.rename("c", "b")
            os.rename("full", "empty")
            END
            remount
            same "b empty, inner, a" "$(names m), $(names m/empty), $(cat m/b)"; down
            """#)
    }

    @Test(arguments: Medium.images)
    func `A listing survives deletions, and gives each file's own inode number`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; mkdir m/d; touch m/d/"a long name "{1..400}; remount
            calls <<'END'
            seen = {}
            for entry in os.scandir("m/d"):
                assert entry.name not in seen and entry.inode() == os.stat(entry.path.upper().replace("M/", "m/", 1)).st_ino
                seen[entry.name] = entry.inode()
                os.unlink(entry.path)
            assert len(set(seen.values())) == 400
            END
            rmdir m/d; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `A reader follows a writer that only writes`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up
            calls <<'END'
            writer = os.open("m/log", os.O_WRONLY | os.O_CREAT)
            reader = os.open("m/log", os.O_RDONLY)
            for round in range(40):
                line = bytes([65 + round]) * 700
                os.write(writer, line)
                assert os.read(reader, 9000) == line
                os.pwrite(writer, line[:5], 0)
                assert os.pread(reader, 5, 0) == line[:5]
            os.close(reader)
            os.pwrite(writer, b"later", 0)
            assert open("m/log", "rb").read(5) == b"later"
            os.close(writer)
            END
            printf again | dd of=m/log conv=notrunc status=none
            same again "$(head -c 5 m/log)"; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `Writers on many threads do not disturb each other`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            make_tree; up
            for n in {1..6}; do (cp -r tree m/$n; mv m/$n "m/copy $n"; diff -r tree "m/copy $n") & writers+=($!); done
            for writer in "${writers[@]}"; do wait "$writer"; done
            remount
            for n in {1..6}; do diff -r tree "m/copy $n"; done; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `Growing a file shows zeros, also to a driver that ignores ValidDataLength`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; fails "No space" dd if=<(yes old) of=m/fill bs=1M iflag=fullblock; rm m/fill
            echo head | tee m/cut m/allocated m/sought >/dev/null
            truncate -s 1000001 m/cut
            fallocate -l 1000001 m/allocated
            printf '\0' | dd of=m/sought bs=1 seek=1000000 conv=notrunc status=none
            remount
            for file in m/{cut,allocated,sought}; do same "1000001 head" "$(stat -c %s $file) $(tr -d '\0' <$file)"; done
            down
            if [[ $format == exfat ]]; then
                calls <<'END'
            size = struct.pack("<Q", 1000001)
            with open("v.img", "rb") as image: head = image.read(8 << 20)
            streams = [head[at:at + 32] for at in range(0, len(head), 32) if head[at] == 0xC0]
            assert [stream[8:16] for stream in streams if stream[24:] == size] == [size] * 3
            END
            fi
            """#)
    }

    @Test(arguments: Medium.images)
    func `Space can be reserved without growing a file, but no hole can be punched`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; echo a >m/a
            fallocate --keep-size -l 1M m/a; same 2 "$(stat -c %s m/a)"
            fails "No space" fallocate -l 1G m/a; same 2 "$(stat -c %s m/a)"
            fails "support" fallocate --punch-hole -l 1 m/a
            fallocate -l 10 m/a; same 10 "$(stat -c %s m/a)"; down
            """#)
    }

    @Test(arguments: Medium.exfat)
    func `An exFAT file grows across scattered free space`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; noise 1M >piece; noise 20M >large
            for ((n = 0; ; n++)); do cp piece m/$n 2>/dev/null || break; done
            rm m/$n; for ((i = 0; i < n; i += 2)); do rm m/$i; done
            for round in 1 2; do
                truncate -s 20M m/grown; cmp -n 20M m/grown /dev/zero; rm m/grown
            done
            dd if=large of=m/grown bs=300K oflag=append conv=notrunc status=none
            remount
            cmp large m/grown; for ((i = 1; i < n; i += 2)); do cmp piece m/$i; done; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `Trimming and the discard option punch holes in the image, and spare the files`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            noise 1M >kept; up -o nodiscard; noise 16M >m/a; cp kept m/; sync m/a; rm m/a; sync m
            (($(kibibytes_stored) > 16000))
            fstrim m; (($(kibibytes_stored) < 5000))
            remount -o discard; noise 16M >m/a; sync m/a
            (($(kibibytes_stored) > 16000))
            rm m/a; remount; (($(kibibytes_stored) < 5000))
            cmp kept m/kept; down
            """#)
    }
}
