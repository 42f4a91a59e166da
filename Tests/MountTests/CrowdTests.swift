import FATSupport
import Testing

/// Many programs at once.
@Suite(.needsFuse, .serialized) struct CrowdTests {
    /// Defines `together`, which runs each call so many times on a thread of its own. Should the mount hang, nothing
    /// but a forced unmount would end those threads.
    private static let crowd = #"""
        calls <<'END'
        import glob, random, signal, threading, time
        from concurrent.futures import ThreadPoolExecutor
        from functools import partial

        def together(times, jobs):
            rescue = threading.Timer(150, ctypes.CDLL(None).umount2, [b"m", 1])
            rescue.daemon = True
            rescue.start()
            start = threading.Barrier(len(jobs))
            list(ThreadPoolExecutor(len(jobs)).map(lambda job: (start.wait(), [job() for _ in range(times)]), jobs))

        def shows_no_stale_handle(call, *arguments):
            try:
                call(*arguments)
            except OSError as error:
                assert error.errno in (errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY, errno.EINVAL), error

        """#

    /// Defines `jobs`, which write and read eight files until the mount is `gone`.
    private static let traffic = #"""
        gone = threading.Event()

        def until_gone(call, *arguments):
            try:
                while not gone.is_set(): call(*arguments)
            except OSError:
                gone.set()

        jobs = []
        for n in range(8):
            open(f"m/file{n}", "wb").write(bytes(1 << 18))
            writer, reader = os.open(f"m/file{n}", os.O_WRONLY), os.open(f"m/file{n}", os.O_RDONLY)
            jobs += [partial(until_gone, os.pwrite, writer, bytes(1 << 17), 0)]
            jobs += [partial(until_gone, os.pread, reader, 1 << 18, 0)]

        """#

    @Test(.needsRoot, arguments: ["file", "FILE"])
    func `A writer and a reader on each of many files neither hang the mount nor get a thread each`(spelling: String)
        throws
    {
        try play(
            on: Medium(format: "exfat", isDevice: true),
            "up_in_foreground; export driver; " + Self.crowd + #"""
                def rewrite(writer, reader):
                    bytes = os.urandom(16) * 4096
                    if random.random() < 0.2: os.ftruncate(writer, 70_000)
                    os.pwrite(writer, bytes, 0)
                    assert os.pread(reader, len(bytes), 0) == bytes

                driver, files = int(os.environ["driver"]), []
                for n in range(100):
                    open(f"m/file{n}", "wb").write(bytes(1 << 17))
                    files += [(os.open(f"m/\#(spelling){n}", os.O_WRONLY), os.open(f"m/file{n}", os.O_RDONLY))]
                    os.stat(f"m/file{n}")

                # The worst order: every write is ahead of the read that has locked its pages.
                later = lambda delay, *call: lambda: (time.sleep(delay), partial(*call)())
                os.kill(driver, signal.SIGSTOP)
                writes = [partial(os.pwrite, writer, bytes(4096), 0) for writer, _ in files]
                reads = [later(0.5, os.pread, reader, 4096, 0) for _, reader in files]
                together(1, writes + reads + [later(1, os.kill, driver, signal.SIGCONT)])

                reads = [partial(os.pread, reader, 1 << 17, 0) for _, reader in files]
                together(10, [partial(rewrite, *file) for file in files] + reads)
                assert len(os.listdir(f"/proc/{driver}/task")) < 40
                END
                down
                """#)
    }

    @Test(.needsRoot) func `A signal ends a driver that is busy with writers and readers`() throws {
        try play(
            on: Medium.images[1],
            "up_in_foreground; export driver; " + Self.crowd + Self.traffic + #"""
                def end(writer):
                    for _ in range(20): os.pwrite(writer, bytes(1 << 17), 0)
                    os.kill(int(os.environ["driver"]), signal.SIGTERM)

                together(1, jobs + [partial(end, writer)])
                END
                wait $driver; is_unmounted; sound
                """#)
    }

    /// Kills `$victims` at a moment when the driver waits for the kernel, and then runs the command `$rescue`.
    private static let killing =
        "export driver victims rescue; " + crowd + #"""
            # Started now, as it would hang when it closed its copies of the files.
            from subprocess import PIPE, Popen
            rescuer = Popen(["bash", "-c", 'read; exec timeout 30 bash -c "$rescue"'], stdin=PIPE)

            """# + traffic + #"""
            driver = int(os.environ["driver"])

            def kill():
                # Only a thread that waits in the kernel fails to stop.
                for attempt in range(200):
                    os.kill(driver, signal.SIGSTOP)
                    time.sleep(0.1)
                    threads = [open(path).read() for path in glob.glob(f"/proc/{driver}/task/*/stat")]
                    if is_stuck := any("(drop-pages) D" in thread for thread in threads): break
                    os.kill(driver, signal.SIGCONT)
                    time.sleep(0.01)
                for victim in os.environ["victims"].split(): os.kill(int(victim), signal.SIGKILL)
                rescuer.communicate()
                is_freed = gone.wait(10)
                if not is_freed: ctypes.CDLL(None).umount2(b"m", 1)
                assert is_stuck, "the driver never waited"
                assert rescuer.returncode != 124, "the command hangs"
                assert is_freed, "the programs hang"

            together(1, jobs + [kill])
            END
            wait $driver || same 137 $?

            """#

    @Test(.needsRoot) func `A driver that is killed while it waits for the kernel ends, and frees its programs`() throws
    {
        try play(
            on: Medium.images[1], "up_in_foreground; victims=$driver rescue=; " + Self.killing + "umount m; up; down")
    }

    @Test(.needsRoot, arguments: [false, true])
    func `If the broker is killed too, status says so and unmount frees the programs`(isDevice: Bool) throws {
        try play(
            on: Medium(format: "exfat", isDevice: isDevice),
            #"""
            up_in_foreground; victims="$(broker) $driver"
            rescue='swiftfat status m 2>status; swiftfat unmount --lazy m/ 2>/dev/null'

            """# + Self.killing + #"holds "$(cat status)" "does not answer"; is_unmounted; up; down"#)
    }

    @Test(.needsRoot, arguments: ["victims=$driver rescue=", #"victims="$(broker) $driver" rescue="$user unmount m""#])
    func `An ordinary user's programs are freed too`(plan: String) throws {
        try play(
            on: Medium.images[1],
            #"""
            # As a system with systemd and udev has them.
            mountpoint -q /sys/fs/fuse/connections || mount -t fusectl fusectl /sys/fs/fuse/connections
            mkdir dev; mount -t tmpfs tmpfs dev; mknod -m 666 dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse
            echo user_allow_other >fuse.conf; mount --bind fuse.conf /etc/fuse.conf
            chown nobody v.img m; chmod 755 .; cp "$(command -v swiftfat)" .
            user="setpriv --reuid 65534 --regid 65534 --clear-groups ./swiftfat"
            $user mount -f v.img m -o allow_other & driver=$!
            eventually is_mounted; \#(plan); \#(Self.killing)
            is_unmounted || umount m; up; down
            """#)
    }

    @Test func `Folders that are made, moved and removed under mixed spellings never give ESTALE`() throws {
        try play(
            on: Medium.images[1],
            "up; " + Self.crowd + #"""
                def step():
                    one, other = ("/".join(["m"] + random.choices("abAB", k=random.randint(1, 3))) for _ in "12")
                    call = random.choice([os.mkdir, os.rmdir, os.stat, os.listdir, partial(os.rename, other)])
                    shows_no_stale_handle(call, one)
                together(400, [step] * 16)
                END
                down
                """#)
    }

    @Test func `Files that are made, moved and removed under mixed spellings never give ESTALE`() throws {
        try play(
            on: Medium.images[1],
            "up_in_foreground; export driver; mkdir m/dir; " + Self.crowd + #"""
                def step():
                    one, other = (f"m/{random.choice(['dir', 'Dir', 'DIR'])}/{random.choice('aAb')}" for _ in "12")
                    make = lambda path: os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
                    call = random.choice([make, make, os.unlink, os.stat, os.utime, partial(os.rename, other)])
                    shows_no_stale_handle(call, one)
                # A stick can take seconds over one change, while a second walk waits for the folder.
                def stall():
                    for pause, number in [(0.2, signal.SIGSTOP), (2.6, signal.SIGCONT)] * 3:
                        time.sleep(pause)
                        os.kill(int(os.environ["driver"]), number)
                threading.Thread(target=stall).start()
                together(200, [step] * 16)
                END
                down
                """#)
    }

    @Test func `In a busy folder, a name that is gone never leads to its file`() throws {
        try play(
            on: Medium.images[1],
            "up; " + Self.crowd + #"""
                def step(n):
                    open(f"m/Draft{n}", "w").write("precious")
                    os.rename(f"m/DRAFT{n}", f"m/Final{n}")
                    fails(errno.ENOENT, os.stat, f"m/Draft{n}")
                    with open(f"m/Final{n}") as file:
                        os.rename(f"m/FINAL{n}", f"m/Kept{n}")
                        fails(errno.ENOENT, os.truncate, f"m/Final{n}", 0)
                        open(f"m/Final{n}", "w").close()
                        assert file.read() == "precious"
                    os.unlink(f"m/Final{n}")
                together(30, [partial(step, n) for n in range(12)])
                END
                down
                """#)
    }
}
