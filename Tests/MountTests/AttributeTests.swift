import Testing

@Suite(.needsFuse) struct AttributeTests {
    /// Berlin's rule, spelled out so that no zone database is needed.
    private let berlin = "export TZ=CET-1CEST,M3.5.0,M10.5.0/3"

    @Test func `FAT times follow the zone's rule on their own date, unless an option fixes the offset`() throws {
        try play(
            #"""
            \#(berlin); make_volume fat16
            touch -d '2024-01-15 12:00' winter; touch -d '2024-07-15 12:00' summer; mcopy -m -i v.img winter summer ::
            hours() { echo "$(date -ur m/winter +%R) $(date -ur m/summer +%R)"; }
            up; same "11:00 10:00" "$(hours)"
            touch -d '2024-08-01 09:30' m/ours
            remount -o tz=UTC; same "12:00 12:00" "$(hours)"; same 09:30 "$(date -ur m/ours +%R)"
            remount -o time_offset=-90; same "13:30 13:30" "$(hours)"; down
            """#)
    }

    @Test func `An exFAT time keeps its moment in any zone, and is local if it records none`() throws {
        try play(
            #"""
            make_volume exfat; up; touch -d '2024-01-15 12:00:01.25' m/zoned; touch -d '2024-07-15 12:00' m/camera; down
            calls $(($(offset_of 'c\x00a\x00m\x00e\x00r\x00a') - 66)) <<'END'
            image = os.open("v.img", os.O_RDWR)
            entries, total = bytearray(os.pread(image, 96, int(sys.argv[1]))), 0
            entries[22:25] = bytes(3)
            for byte in entries[:2] + entries[4:]: total = (total >> 1 | total << 15) + byte & 0xFFFF
            entries[2:4] = struct.pack("<H", total)
            os.pwrite(image, entries, int(sys.argv[1]))
            END
            \#(berlin); up
            same "12:00:01.25 10:00" "$(date -ur m/zoned +%T.%2N) $(date -ur m/camera +%R)"
            remount -o tz=UTC; same 12:00 "$(date -ur m/camera +%R)"; down
            """#)
    }

    @Test(arguments: Medium.bothFamilies)
    func `Times are clamped to the format's range, and writing moves them`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            up; mkdir m/d; touch -d 1970-01-02 m/early; touch -d 2200-01-01 m/late; touch -d 2001-01-01 m/d m/written
            years() { for name; do date -r "m/$name" +%Y; done | paste -sd ' '; }
            same "1980 2107" "$(years early late)"
            remount; same "1980 2107 2001 2001" "$(years early late d written)"
            touch -d '-1 minute' before; echo a >>m/written; touch m/d/new
            for round in cached stored; do [[ m/written -nt before ]]; [[ m/d -nt before ]]; remount; done; down
            """#)
    }

    @Test(arguments: [
        ("defaults", "755 644 644"), ("umask=027", "750 750 750"), ("dmask=077,fmask=133", "700 644 644"),
        ("showexec", "755 644 755"), ("showexec,fmask=077", "755 600 700"), ("fmask=022", "755 755 755"),
    ])
    func `Modes come from the options`(options: String, modes: String) throws {
        try play(
            #"""
            make_volume fat12; up -o \#(options); mkdir m/d; touch m/a.txt m/b.Exe
            same "\#(modes)" "$(stat -c %a m/d m/a.txt m/b.Exe | paste -sd ' ')"; down
            """#)
    }

    @Test(arguments: Medium.images)
    func `chmod and fatattr set the same attributes`(medium: Medium) throws {
        try play(
            on: medium,
            #"""
            flags() { fatattr "$1" | sed 's/ *m\/.*//; s/ //g'; }
            up; echo a >m/a; mkdir m/d; same "a d" "$(flags m/a) $(flags m/d)"
            chmod a-w m/a; fatattr +hs -a m/a; fatattr +r m/d
            remount; same "rhs 444 rd 755" "$(flags m/a) $(stat -c %a m/a) $(flags m/d) $(stat -c %a m/d)"
            fatattr -r m/a; same 644 "$(stat -c %a m/a)"
            remount -o rodir; same 555 "$(stat -c %a m/d)"; chmod 755 m/d; same d "$(flags m/d)"; down
            if [[ $format == fat32 ]]; then same SH "$(mattrib -i v.img ::a | sed 's/::.*//; s/ //g')"; fi
            """#)
    }

    @Test(.needsRoot) func `Owners and modes that cannot be stored are ignored, or with strict refused`() throws {
        try play(
            #"""
            make_volume fat16; mkdir d; echo a >d/a; chown -R 12:34 d; chmod 4711 d/a
            up -o uid=500,gid=600; cp -a d m/; tar c d | tar x -C m/d
            same "500:600 644" "$(stat -c '%u:%g %a' m/d/d/a)"
            remount -o strict,uid=500,gid=600
            fails "not permitted" chown 12 m/d/a; fails "not permitted" chgrp 34 m/d/a
            fails "not permitted" chmod 600 m/d/a
            chown 500:600 m/d/a; chmod 444 m/d/a; down
            """#)
    }

    @Test(.needsRoot) func `Other users get what the modes give them, and no more`() throws {
        try play(
            #"""
            as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
            make_volume fat16; up -o uid=500,allow_other
            as 500 tee m/a <<<text >/dev/null; as 500 fatattr +h m/a
            same text "$(as 501 cat m/a)"
            fails denied as 501 touch m/b; fails "not permitted" as 501 fatattr +r m/a
            remount -o uid=500,umask=077; fails denied as 501 cat m/a; down
            """#)
    }

    @Test func `The kernel is given the generic options, and those of udisks and fstab are taken`() throws {
        try play(
            #"""
            make_volume fat16
            up -o "uid=$UID,gid=0,shortname=mixed,utf8=1,showexec,flush,nodev,nosuid,uhelper=udisks2" \
                -o noexec,nofail,relatime,iocharset=utf8,errors=remount-ro,x-systemd.automount,cache=4M
            holds "$(findmnt -no OPTIONS m)" nosuid,nodev,noexec
            cp /bin/true m/a.exe; fails denied m/a.exe
            remount -o showexec; m/a.exe; down
            """#)
    }
}
