import Testing

/// Mounts of a block device that are not fuseblk, as an ordinary user's are. `offset=` makes root's one too.
@Suite(.needsFuse, .needsRoot) struct PlainMountTests {
    /// Two volumes on one device, at 1M and at 5M.
    private let disk = #"""
        truncate -s 9M v.img; for at in 2048 10240; do mkfs.vfat --offset $at v.img 4096 >/dev/null 2>&1; done; attach
        is_free() { calls $volume <<<'os.open(sys.argv[1], os.O_RDONLY | os.O_EXCL)' 2>/dev/null; }
        is_held() { ! is_free; }

        """#

    @Test func `Each change is on the device when its call or its close returns`() throws {
        try play(
            disk + #"""
                up_in_foreground -o offset=1M,mfsymlinks; same fuse.swiftfat "$(findmnt -no FSTYPE m)"; mkdir seen
                calls $driver <<'END'
                import signal, subprocess
                def view(top):
                    paths = sorted(os.path.join(at, name) for at, some, others in os.walk(top) for name in some + others)
                    return [
                        (path[len(top):], (status := os.lstat(path)).st_mode, status.st_mtime == 1e9,
                         os.path.isfile(path) and open(path).read()) for path in paths]
                def mapped():
                    with open("m/d/b", "r+") as file, mmap.mmap(file.fileno(), 0) as bytes: bytes[0] = 65
                steps = [
                    lambda: open("m/a", "w").write("text"), lambda: os.mkdir("m/d"), lambda: os.rename("m/a", "m/d/b"),
                    mapped, lambda: os.truncate("m/d/b", 2), lambda: os.utime("m/d/b", (1e9, 1e9)),
                    lambda: os.open("m/c", os.O_RDONLY | os.O_CREAT), lambda: rename("m/c", "m/d/b", 2),
                    lambda: os.chmod("m/c", 0o444), lambda: os.symlink("none", "m/l"), lambda: os.unlink("m/d/b"),
                    lambda: os.rmdir("m/d")]
                for n, step in enumerate(steps):
                    step()
                    os.kill(int(sys.argv[1]), signal.SIGSTOP)
                    open("cut.img", "wb").write(open("v.img", "rb").read())
                    os.kill(int(sys.argv[1]), signal.SIGCONT)
                    subprocess.check_call("swiftfat mount cut.img seen -o ro,offset=1M,mfsymlinks".split())
                    assert view("seen") == view("m"), n
                    subprocess.check_call("swiftfat unmount seen".split())
                END
                swiftfat unmount m
                """#)
    }

    @Test(arguments: [("rw", "-ge"), ("async", "-lt")])
    func `Only with async do files share a commit`(option: String, comparison: String) throws {
        try play(
            disk + #"""
                flushes() { awk '{ print $16 }' /sys/block/${volume#/dev/}/stat; }
                up -o offset=1M,\#(option); before=$(flushes); for n in {1..50}; do echo $n >m/$n; done
                test $(($(flushes) - before)) \#(comparison) 50; swiftfat unmount m
                """#)
    }

    @Test func `No other driver can claim the device until its last volume is unmounted`() throws {
        try play(
            disk + #"""
                mkdir n; up -o offset=1M; is_held; swiftfat mount $volume n -o offset=5M; echo text >n/a
                swiftfat unmount m; eventually is_held; swiftfat unmount n; is_free
                up -o offset=5M,ro; is_free; same text "$(cat m/a)"; swiftfat unmount m
                """#)
    }

    @Test func `A command that writes keeps other drivers out`() throws {
        try play(
            disk + #"""
                mkfifo pipe; swiftfat put $volume - /a --offset 1M <pipe & exec 3>pipe; echo >&3
                is_locked() { grep -q "WRITE.*:$(stat -c %i $volume) 1048576 " /proc/locks; }
                eventually is_locked; eventually is_held; exec 3>&-; wait $!; is_free
                """#)
    }
}
