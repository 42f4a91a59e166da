import TestSupport
import Testing

struct FormatFromTests {
    static let types = ["fat12", "fat16", "fat32", "exfat"]

    let container: Container

    init() throws { container = try Container() }

    @Test(arguments: types, ["", "--sector-size 4096"])
    func `A folder becomes an image that is just large enough`(type: String, options: String) throws {
        try container.sh(
            #"""
            sample in "$(seq 150)"; head -c 5M /dev/urandom >in/kernel; touch -d '2020-02-03 04:05:06' in/kernel in/EFI
            swiftfat format v.img --type \#(type) --from in --label BOOT \#(options); sound v.img
            swiftfat get v.img / out; diff -r in out
            same "$(stat -c %Y out/kernel out/EFI)" "$(stat -c %Y in/kernel in/EFI)"; same "$(swiftfat label v.img)" BOOT
            fails 'would do' swiftfat format w.img --type \#(type) --from in --label BOOT \#(options) --size $(($(stat -c %s v.img) - 4096))
            test ! -e w.img
            if [[ \#(type) != exfat ]]; then
                mkdir peer; mcopy -s -i v.img '::*' peer; diff -r in peer
                same "$(mshowfat -i v.img ::kernel ::overlays '::overlays/*' | grep -c '> <' || true)" 0
            fi
            """#)
    }

    @Test(arguments: [
        "", "--table mbr", "--table gpt", "--esp --type fat32", "--type exfat --table mbr", "--cluster-size 32K",
    ])
    func `The size that a refusal names will do, and spare room is free`(options: String) throws {
        try container.sh(
            #"""
            mkdir in; head -c 9M /dev/urandom >in/a
            said=$(swiftfat format v.img --from in --size 9M \#(options) 2>&1) && false; [[ $said =~ ([0-9]+)\ MiB\ would\ do ]]
            swiftfat format v.img --from in --size "${BASH_REMATCH[1]}M" \#(options); swiftfat get v.img a - | cmp - in/a
            swiftfat format v.img --from in --spare 40M --force \#(options); (($(stat -c %s v.img) < 53 << 20))
            head -c 40M /dev/zero | swiftfat put v.img - b; swiftfat check v.img
            """#)
    }

    @Test func `Names are stored in natural order, and no alias takes another file's name`() throws {
        let listing = try container.sh(
            #"""
            mkdir -p in/b; cd in; touch 'track 10' 'Track 9' 'track 09b' A c Éa éB; echo long >'Long name.txt'; echo short >LONGNA~1.TXT; cd ..
            swiftfat format v.img --from in >/dev/null; sound v.img; same "$(mtype -i v.img ::LONGNA~1.TXT)" short; swiftfat ls v.img
            """#)
        #expect(listing == "A\nb/\nc\nLong name.txt\nLONGNA~1.TXT\nTrack 9\ntrack 09b\ntrack 10\nÉa\néB")
    }

    @Test(arguments: zip(types, ["none", "mbr", "gpt", "gpt"]))
    func `With SOURCE_DATE_EPOCH, the same work gives the same bytes`(type: String, table: String) throws {
        try container.sh(
            #"""
            export SOURCE_DATE_EPOCH=1700000000
            sample a "$(seq 60)"; sample b "$(seq 60 -1 1)"; touch -d @1600000000 {a,b}/config.txt; touch -d '+1 day' b/EFI
            head -c 50M /dev/urandom >b.img
            for run in a:Asia/Tokyo b:America/New_York; do
                export TZ=${run#*:}; in=${run%:*}
                swiftfat format $in.img --from $in --spare 4M --type \#(type) --table \#(table) --label L --force; cp $in.img $in.fresh
                swiftfat mkdir $in.img x/y; swiftfat rm $in.img overlays/board-revision-{3,17,25,40,41}.dtbo
                swiftfat put $in.img $in/overlays $in/EFI /; swiftfat mv $in.img EFI x/y; swiftfat rm -r $in.img overlays
                echo piped | swiftfat put $in.img - config.txt; swiftfat put $in.img $in x/z
            done
            cmp a.fresh b.fresh; cmp a.img b.img; swiftfat check a.img
            export TZ=UTC; swiftfat ls -l a.fresh | grep -q '2020-09-13 12:26:40  config.txt'; swiftfat ls -l b.fresh | grep -q '2023-11-14 22:13:20  EFI/'
            """#)
    }

    @Test func `Other files give another derived serial`() throws {
        let serials = try container.sh(
            #"""
            mkdir in; for name in a a b; do rm -f in/* v.img; touch in/$name; SOURCE_DATE_EPOCH=0 swiftfat format v.img --from in; done
            """#
        ).split(separator: "\n")
        #expect(serials[0] == serials[1] && serials[1] != serials[2])
    }

    @Test func `All that FAT cannot hold is listed by path, and nothing is erased`() throws {
        let said = try container.sh(
            #"""
            swiftfat format v.img --size 8M >/dev/null; cp v.img old; mkdir -p in/d/shut; cd in
            touch a.h A.H 12:30 d/x d/x. $'\xff' secret; chmod 0 secret d/shut; mkfifo pipe; truncate -s 4G huge
            ln -s missing dangling; ln -s .. d/up; ln -s self self; for n in {1..200}; do : >"a long name $n"; done; cd ..
            swiftfat format v.img --from in --type fat16 --force 2>&1 && false; chmod 700 in/d/shut; cmp v.img old
            """#)
        let expected = [
            "in/12:30: FAT cannot hold the name", "in/a.h: the destination takes it for in/A.H",
            "in/d/shut: Permission denied",
            "in/d/up: the link leads to a folder that holds it",
            "in/dangling: the link leads nowhere", "in/huge: a file on FAT must be smaller than 4 GiB",
            "in/pipe: FAT cannot hold a pipe", "in/secret: Permission denied",
            "in/self: the link leads round in a circle",
            "in/\u{FFFD}: the name is not UTF-8", "in: its names take 6",
            "11 items cannot be copied, so nothing was changed",
        ]
        let lines = said.split(separator: "\n")
        #expect(
            lines.count == expected.count && zip(lines, expected).allSatisfy { $0.hasPrefix("swiftfat: \($1)") },
            "\(said)")
    }

    @Test func `A large root gets the entries that were asked for, or a format that holds it`() throws {
        try container.sh(
            #"""
            mkdir in; for n in {1..300}; do echo $n >"in/A rather long name $n"; done
            fails --root-entries swiftfat format v.img --from in --type fat12
            swiftfat format v.img --from in --type fat12 --root-entries 900; sound v.img; same "$(mdir -b -i v.img | wc -l)" 300
            swiftfat format w.img --from in | grep -q FAT32; sound w.img; same "$(mdir -b -i w.img | wc -l)" 300
            """#)
    }

    @Test func `Links are followed, and the image leaves itself out`() throws {
        try container.sh(
            #"""
            mkdir -p in real; echo x >real/f; ln -s ../real in/folder; ln -s folder/f in/file
            swiftfat format in/v.img --from in --spare 1M; swiftfat format in/v.img --from in --force; swiftfat put in/v.img in/. /
            same "$(swiftfat ls -R in/v.img | xargs)" '/file /folder/ /folder/f'
            fails 'missing: No such file' swiftfat format v.img --from missing; fails 'neither a folder nor' swiftfat format v.img --from in/file
            """#)
    }

    @Test func `One partition of a disk is filled, and the other is left alone`() throws {
        try container.sh(
            #"""
            sample boot "$(seq 9)"; head -c 60M /dev/urandom >pi.img; printf 'label: dos\n4MiB,40MiB,c\n44MiB,,83\n' | sfdisk -q pi.img; cp pi.img old
            swiftfat format pi.img --partition 1 --type fat32 --from boot --force
            cmp -n 4M pi.img old; cmp -i 44M pi.img old; mkdir out; mcopy -s -i pi.img@@4M '::*' out; diff -r boot out
            """#)
    }
}
