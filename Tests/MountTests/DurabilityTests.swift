import Testing

/// Every way in which a program can ask that its data be on the device.
@Suite(.needsFuse) struct DurabilityTests {
    /// Takes the driver's process, the image, and a block device under the volume or "". Leaves a copy of the image as
    /// it was when each call returned, named after the file, and expects the device to have been flushed.
    private static let everyWay = #"""
        cat >ways.py <<'END'
        import shutil, signal
        driver, image, device = int(sys.argv[1]), sys.argv[2], os.path.basename(sys.argv[3])
        data = open("data", "rb").read()
        flushes = lambda: int(open(f"/sys/block/{device}/stat").read().split()[15])

        def aligned():
            memory = mmap.mmap(-1, len(data))
            memory[:] = data
            return memory

        def spliced(file):
            source, sink = os.pipe()
            os.write(sink, data)
            os.splice(source, file, len(data))

        def mapped(file):
            os.ftruncate(file, len(data))
            view = mmap.mmap(file, 0)
            view[:] = data
            view.flush()

        def submitted(file):
            system, context, memory = ctypes.CDLL(None).syscall, ctypes.c_ulong(), aligned()
            setup, submit, collect = {"x86_64": (206, 209, 208)}.get(os.uname().machine, (0, 2, 4))
            address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
            order = ctypes.create_string_buffer(struct.pack("16xHHIQQ24x", 1, 0, file, address, len(data)))
            assert system(setup, 1, ctypes.byref(context)) == 0
            assert system(submit, context, 1, ctypes.byref(ctypes.c_void_p(ctypes.addressof(order)))) == 1
            assert system(collect, context, 1, 1, ctypes.create_string_buffer(32), None) == 1

        write = lambda file: os.write(file, data)
        ways = {
            "sync": (os.O_SYNC | os.O_TRUNC, write),
            "dsync": (os.O_DSYNC | os.O_APPEND, write),
            "rwf-sync": (0, lambda file: os.pwritev(file, [data], 0, os.RWF_SYNC)),
            "rwf-dsync": (0, lambda file: os.pwritev(file, [data], 0, os.RWF_DSYNC)),
            "direct": (os.O_DSYNC | os.O_DIRECT, lambda file: os.write(file, aligned())),
            "aio": (os.O_DSYNC | os.O_DIRECT, submitted),
            "fsync": (0, lambda file: (write(file), os.fsync(file))),
            "fdatasync": (0, lambda file: (write(file), os.fdatasync(file))),
            "sendfile": (os.O_SYNC, lambda file: os.sendfile(file, os.open("data", os.O_RDONLY), 0, len(data))),
            "copy": (os.O_SYNC, lambda file: os.copy_file_range(os.open("m/data", os.O_RDONLY), file, len(data))),
            "splice": (os.O_SYNC, spliced),
            "zeros-truncate": (os.O_SYNC, lambda file: os.ftruncate(file, len(data))),
            "zeros-allocate": (os.O_SYNC, lambda file: os.posix_fallocate(file, 0, len(data))),
        }
        handles = {"writing": ("d", os.O_WRONLY), "cached": ("d", os.O_RDWR), "alias": ("D", os.O_RDWR)}
        cases = [(f"{way}.{kind}", *ways[way], *handles[kind]) for way in ways for kind in handles]
        for name, flags, call, folder, access in cases + [("msync", 0, mapped, "d", os.O_RDWR)]:
            file = os.open(f"m/{folder}/{name}", flags | access | os.O_CREAT)
            before = device and flushes()
            call(file)
            assert not device or flushes() > before, name
            os.kill(driver, signal.SIGSTOP)
            shutil.copyfile(image, "cuts/" + name)
            os.kill(driver, signal.SIGCONT)
        END
        # try_every_way DEVICE
        try_every_way() {
            mkdir cuts m/d; noise 8K >data; cp data m/; head -c 8K /dev/zero >zeros
            calls $driver v.img "$1" <ways.py; down
            for cut in cuts/*; do
                expected=data; [[ $cut != cuts/zeros* ]] || expected=zeros
                swiftfat mount $cut m -o ro 2>/dev/null; cmp $expected m/d/${cut#*/}; swiftfat unmount m
            done
        }

        """#

    @Test(.needsRoot, arguments: ["fat12", "exfat"])
    func `What is asked to be durable is on a block device when the call returns`(format: String) throws {
        try play(
            on: Medium(format: format, isDevice: true, size: "4M"),
            Self.everyWay + "up_in_foreground; try_every_way $volume")
    }

    @Test func `What is asked to be durable has crossed a link when the call returns`() throws {
        try play(
            on: Medium(format: "fat12", size: "4M"),
            Self.everyWay + #"""
                swiftfat serve v.img socket 2>/dev/null & eventually test -S socket
                volume=link:socket; up_in_foreground; try_every_way ""
                """#)
    }

    @Test(.needsRoot) func `What is asked to be durable in an image is flushed to the disk under it`() throws {
        try play(
            on: Medium(format: "exfat", isDevice: true),
            Self.everyWay + #"""
                mkdir host; swiftfat mount $volume host; disk=$volume; mv v.img host.img
                ln -s host/v.img .; make_volume fat12 4M; volume=v.img; up_in_foreground; try_every_way $disk
                """#)
    }

    @Test(.needsRoot) func `A synchronous write fails if the device does`() throws {
        try play(
            on: Medium(format: "fat16", isDevice: true),
            #"""
            up; echo a >m/a; sync m/a; truncate -s 0 v.img; losetup --set-capacity $volume
            fails "error writing" dd if=/dev/zero of=m/a bs=512 count=1 oflag=dsync conv=notrunc
            """#)
    }

    @Test(.needsRoot) func `A loss that no program heard of is in the log when umount returns`() throws {
        try play(
            on: Medium(format: "fat16", isDevice: true),
            #"""
            up_in_foreground; echo a >m/a; sync m/a; exec 3<>m/a
            truncate -s 0 v.img; losetup --set-capacity $volume
            head -c 512 /dev/zero >&3; exec 3>&-; umount m
            holds "$(cat log)" "DATA LOST: not all that was written to $PWD/m"
            """#)
    }

    @Test(.needsRoot) func `A device that gets no flushes is named in the status and the log`() throws {
        try play(
            on: Medium(format: "fat16", isDevice: true),
            #"""
            up_in_foreground; same false "$(field writeThrough status m)"; down; same "" "$(cat log)"
            # The setting outlasts the attachment.
            setting=/sys/block/${volume#/dev/}/queue/write_cache; trap 'echo write back >$setting' EXIT
            echo write through >$setting; up_in_foreground
            same true "$(field writeThrough status m)"; holds "$(swiftfat status m)" "no flushes"
            holds "$(cat log)" "no flushes"; down
            """#)
    }
}
