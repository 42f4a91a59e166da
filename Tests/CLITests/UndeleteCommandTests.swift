import TestSupport
import Testing

struct UndeleteCommandTests {
    private static let card = #"""
        export TZ=UTC; mkdir -p in/Trip/Empty; seq 9000 >'in/Trip/Day one.txt'; seq 500 >in/IMG_1.TXT; seq 7 >in/kept
        touch -d @1600000000 in/Trip/* in/IMG_1.TXT
        swiftfat format v.img --type fat16 --size 20M --from in >/dev/null
        mdeltree -i v.img ::Trip; mdel -i v.img ::IMG_1.TXT; cp v.img before.img

        """#

    let container: Container

    init() throws { container = try Container() }

    @Test func `Deleted files are listed, and saved with their folders and times`() throws {
        try container.sh(
            Self.card + #"""
                swiftfat undelete v.img >list; grep -qx 'whole  *43893  2020-09-13 12:26:40  /Trip/Day one.txt' list
                same "$(tail -n 1 list)" 'Found 2 deleted files: 2 whole, 0 unsure, 0 overwritten. Save them with --to DIR. --deep may find more.'
                swiftfat undelete v.img --to new/out --json >list; diff -r in/Trip new/out/whole/Trip; cmp v.img before.img
                grep -qF '"kind":"file","modified":{"nanoseconds":0,"seconds":1600000000},"path":"/Trip/Day one.txt","reason":"nothing speaks against it","savedAs":"new/out/whole/Trip/Day one.txt","size":43893,"verdict":"whole"}' list
                same "$(stat -c %Y new/out/whole/Trip/* | xargs; ls -A new/out)" $'1600000000 1600000000\nwhole'
                swiftfat undelete v.img img_1.txt --to one >/dev/null; same "$(find one -type f)" one/whole/_MG_1.TXT
                same "$(swiftfat undelete v.img /trip --json | grep -c path)" 3
                fails 'kept: no deleted file or folder has this path' swiftfat undelete v.img kept
                fails 'cannot make the folder' swiftfat undelete v.img --to in/kept/out
                """#)
    }

    @Test func `Nothing in the folder is replaced, and no name or link leads out of it`() throws {
        try container.sh(
            Self.card + #"""
                mkdir -p out/whole elsewhere; echo mine >out/whole/_MG_1.TXT; ln -s ../../elsewhere out/whole/Trip
                swiftfat undelete v.img --to out >/dev/null
                same "$(cat out/whole/_MG_1.TXT; ls -A elsewhere)" mine
                cmp in/IMG_1.TXT 'out/whole/_MG_1 (2).TXT'; diff -r in/Trip 'out/whole/Trip (2)'
                before=$(find out | sort); swiftfat undelete v.img --to out >/dev/null; same "$(find out | sort)" "$before"

                at=$(grep -obUa 'MG_1   TXT' v.img | cut -d: -f1); printf '/../../x\233 ' | dd of=v.img bs=1 seek="$at" conv=notrunc 2>/dev/null
                swiftfat undelete v.img --codepage 1252 --to odd/out >/dev/null
                same "$(find odd -type f | grep -vc '^odd/out/whole/' || true) $(find odd -type f | wc -l)" '0 2'
                """#)
    }

    @Test func `Doubtful files are kept apart, and an overwritten one is saved only if it is named`() throws {
        try container.sh(
            #"""
            export MTOOLS_SKIP_CHECK=1; seq 9000 >long; seq 5 >short; mkfs.vfat -C v.img 2000 >/dev/null; mmd -i v.img ::A
            mcopy -i v.img long '::A/Old one'; mdel -i v.img '::A/Old one'; mcopy -i v.img short '::New one'
            swiftfat undelete v.img --to all >list; same "$(ls -A all)" ''; grep -q '^overwritten .* /A/Old one: its start has gone' list
            swiftfat undelete v.img 'A/Old one' --to named >/dev/null; cmp -i 2048 long 'named/overwritten/A/Old one'
            mdel -i v.img '::New one'; swiftfat undelete v.img --to all >/dev/null; same "$(ls -A all)" unsure; cmp short 'all/unsure/New one'
            """#)
    }
}
