import Testing

/// Notifications, on a session bus that each test starts for user 4321 in a /run of its own.
@Suite(.needsFuse, .needsRoot) struct DesktopTests {
    private static let desktop = #"""
        mount -t tmpfs tmpfs /run; install -d -m 700 -o 4321 /run/user/4321
        echo ann:x:4321:4321::/:/bin/sh | cat /etc/passwd - >/run/passwd; mount --bind /run/passwd /etc/passwd
        ann=(setpriv --reuid 4321 --regid 4321 --clear-groups env DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/4321/bus)
        "${ann[@]}" dbus-daemon --session --nofork --address unix:path=/run/user/4321/bus 2>/dev/null &
        eventually test -S /run/user/4321/bus
        "${ann[@]}" dbus-test-tool echo --name=org.freedesktop.Notifications &
        eventually "${ann[@]}" busctl --user status org.freedesktop.Notifications &>/dev/null
        "${ann[@]}" dbus-monitor member=Notify member=Done >heard &
        eventually grep -q NameLost heard
        # Leaves in $heard all that has been shown, and its number in $count.
        listen() {
            "${ann[@]}" dbus-send /test test.Test.Done; eventually grep -q member=Done heard
            heard=$(cat heard) count=$(grep -c member=Notify heard || true)
        }

        """#

    private func playAtDesktop(_ script: String, sourceLocation: SourceLocation = #_sourceLocation) throws {
        try play("make_volume fat16 64M -f 1; " + Self.desktop + script, sourceLocation: sourceLocation)
    }

    private static let breakChain = #"""
        noise 100K >a; mcopy -i v.img a ::BAD; poke $((512 * $(peek 14 2) + 2 * 5)) '\0\0'
        """#

    @Test(arguments: [
        ("attach --read-only", "", "m is read-only", "lock switch"),
        (breakChain, "cat m/BAD m/BAD", "m is read-only until it is repaired", "check --repair '$PWD/v.img'"),
        (
            #"poke $((512 * $(peek 14 2) + 2 * 9)) '\xFF\xFF'; poke 37 '\1'; attach"#, "", "m needs a repair",
            "sudo swiftfat check --repair '$volume'"
        ),
        (
            "attach", "truncate -s 0 v.img; losetup --set-capacity $volume; echo a >m/a; sync m/a",
            "Files were not saved on m", "Keep the originals"
        ),
    ])
    func `The owner hears once of each trouble, and what to do`(
        cause: String, use: String, summary: String, advice: String
    ) throws {
        try playAtDesktop(
            #"""
            \#(cause)
            up_in_foreground -o uid=4321; { :; \#(use)
            } >/dev/null 2>&1 || true
            umount m; wait $driver || true; listen
            same 1 "$count"; holds "$heard" '"\#(summary)"'; holds "$heard" "\#(advice)"
            """#)
    }

    @Test(arguments: ["", #"poke 37 '\1'"#])
    func `A sound volume is no news, even if another system left it dirty`(cause: String) throws {
        try playAtDesktop(
            #"""
            \#(cause)
            up_in_foreground -o uid=4321; echo a >m/a; umount m; wait $driver; listen; same 0 "$count"
            """#)
    }

    @Test func `The user behind sudo is told by a process with no privileges, and names stay text`() throws {
        try playAtDesktop(
            #"""
            \#(Self.breakChain)
            folder=$'--<i>\n'; mkdir -- "$folder"; mv v.img '<b>&.img'
            SUDO_UID=4321 swiftfat mount -f '<b>&.img' "./$folder" 2>log & driver=$!
            eventually test -e "./$folder/BAD"
            herald=$(xargs <"/proc/$driver/task/$driver/children"); herald=$(xargs <"/proc/$herald/task/$herald/children")
            fails "Input/output error" cp "./$folder/BAD" copy; eventually grep -q urgency heard
            same "4321 0000000000000000" "$(awk '/^(Uid|CapPrm)/ { print $2 }' /proc/$herald/status | xargs)"
            same "" "$(find /proc/$herald/fd -type l ! -lname /dev/null ! -lname 'socket:*' -lname '*' 2>/dev/null)"
            umount "./$folder"; wait $driver; listen; eventually has_ended $herald
            holds "$heard" '"--<i>\u{a} is read-only'; holds "$heard" '/&lt;b&gt;&amp;.img'
            """#)
    }

    @Test func `The owner hears of a card that cannot be automounted`() throws {
        try playAtDesktop(
            #"""
            truncate -s 1M v.img; attach; mount -t tmpfs tmpfs /media; mkdir -p /run/{udev/data,systemd/seats}
            printf 'E:%s\n' SWIFTFAT_PROTOCOL=usb ID_FS_TYPE=vfat >/run/udev/data/b$(cat /sys/block/${volume#/dev/}/dev)
            echo ACTIVE_UID=4321 >/run/systemd/seats/seat0
            fails "there are only" swiftfat automount run $volume; listen
            same 1 "$count"; holds "$heard" "${volume#/dev/} could not be mounted"
            """#)
    }
}
