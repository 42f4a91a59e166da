import TestSupport
import Testing

/// Verifying, rescuing and moving a card, and keeping one current.
struct CardCommandTests {
    private static let helpers = #"""
        at() { LC_ALL=C grep -obUaP "$1" v.img | head -1 | cut -d: -f1; }
        tree() { swiftfat ls -R "${1:-v.img}" | xargs; }

        """#

    let container: Container

    init() throws { container = try Container() }

    private func sh(_ script: String) throws { try container.sh(Self.helpers + script) }

    @Test func `A verified copy ends with its counts, and a plain one in a script is silent`() throws {
        try sh(
            #"""
            sample in '1 2'; swiftfat format v.img --size 8M
            same "$(swiftfat put v.img in / --verify 2>&1)" '6 files copied, 0 skipped, 6 verified, 0 failed.'
            echo new >in/config.txt; same "$(swiftfat put v.img in / --verify 2>&1)" '1 file copied, 5 skipped, 6 verified, 0 failed.'
            same "$(swiftfat get v.img in out 2>&1)" ''; rm out/config.txt
            swiftfat get v.img in/. out --verify --json >said; grep -q '"copied" : 1' said; grep -q '"verified" : 6' said; diff -r in out
            fails 'does not go with a stream' swiftfat get v.img in/config.txt - --verify; sound v.img
            """#)
    }

    @Test func `Ctrl-C says what was done`() throws {
        try sh(
            #"""
            mkdir in out; echo 1 >in/a; seq 900000 >in/film; swiftfat format v.img --from in
            swiftfat serve v.img socket --bandwidth 1M >/dev/null 2>&1 & server=$!; trap 'kill $server' EXIT
            until [[ -S socket ]]; do sleep 0.02; done; swiftfat get link:socket / out 2>said & get=$!
            until (($(ls -A out | wc -l) == 2)); do kill -0 $get; sleep 0.02; done; kill $get; wait $get 2>/dev/null || true
            same "$(<said) $(ls -A out)" 'Stopped: 1 file copied, 0 skipped, 0 verified, 0 failed, 1 still to do. a'
            """#)
    }

    @Test func `The holes of a map are read errors, however the map was saved`() throws {
        try sh(
            #"""
            mkdir in; seq 9999 >in/a; (seq 9999; echo WORN; seq 9999) >in/b; swiftfat format v.img --from in --table mbr
            hole=$(($(at WORN) / 512 * 512)); size=$(stat -c %s v.img)
            printf '# Mapfile\n0x0 + 1\n0 0x%X +\n%d 512 - # worn\n%d %d +\n' $hole $hole $((hole + 512)) $((size - hole - 512)) >map
            (printf '\xef\xbb\xbf'; sed 's/ /\t /g; s/$/\r/' map | head -c -2) >windows; sed '/worn/d; 2d' map >gap
            for map in map windows gap; do
                fails '/b: cannot read' swiftfat get v.img / out-$map --map $map; same "$(ls out-$map | xargs)" 'a b.partial'
                swiftfat check v.img --surface --map $map >said && false || same $? 4; same "$(grep error: said)" 'error: /b: it cannot be read'
            done
            sed 's/512 -/512 x/' map >odd; fails 'line 4 is not' swiftfat get v.img / out --map odd
            sed 4p map >twice; fails 'line 5 starts before' swiftfat get v.img / out --map twice
            echo "$size 1000000 +" >>map; fails 'something larger' swiftfat get v.img / out --map map
            fails 'no part' swiftfat get v.img / out --map /dev/null; fails 'not plain text' swiftfat get v.img / out --map v.img
            swiftfat check v.img --repair --map gap 2>/dev/null && false || same $? 16
            """#)
    }

    @Test func `A card moves to another with its label, order, times and attributes`() throws {
        try sh(
            #"""
            sample in '1 2'; touch -d @1600000000 in/*; swiftfat format v.img --size 8M --label CAMERA --table mbr
            swiftfat put v.img in/overlays in/config.txt in/EFI /; swiftfat attrib v.img config.txt EFI --set hs --clear a
            list() { swiftfat ls -R --json $1; swiftfat label $1; }
            swiftfat format w.img --from v.img --type exfat --size 20M; swiftfat format x.img --from w.img --type fat12
            for new in w.img x.img; do same "$(list $new)" "$(list v.img)"; sound $new; done
            swiftfat get x.img EFI out; diff -r in/EFI out; same "$(swiftfat ls -l x.img | cut -c1-5 | xargs)" 'd---- --hs- d-hs-'
            ln v.img link.img; cp v.img before; fails 'would erase' swiftfat format link.img --from v.img --force
            fails 'in use' swiftfat format v.img --partition 1 --from v.img --force; cmp v.img before
            swiftfat label w.img 日本; swiftfat format z.img --from w.img 2>&1 | grep 'cannot keep the label'; sound z.img
            swiftfat format y.img --from v.img --label NEW --exclude efi --exclude '*.DTBO' --json | grep -q clusterSize
            same "$(swiftfat label y.img) $(tree y.img)" 'NEW /overlays/ /config.txt'
            """#)
    }

    @Test func `Attributes and labels are told in JSON`() throws {
        try sh(
            #"""
            touch a b; swiftfat format v.img --size 8M; swiftfat put v.img a b /; flat() { "$@" --json | tr -d ' \n'; }
            same "$(flat swiftfat attrib v.img '*' --set h)" '[{"attributes":34,"path":"a"},{"attributes":34,"path":"b"}]'
            same "$(flat swiftfat label v.img NEW --serial 12AB-34CD)" '{"label":"NEW","serial":"12AB-34CD"}'
            same "$(flat swiftfat label v.img)" '{"label":"NEW","serial":"12AB-34CD"}'
            """#)
    }

    @Test func `What is excluded cannot stand in the way`() throws {
        try sh(
            #"""
            mkdir -p in/{.git,d/build,build}; mkfifo in/.git/pipe; touch in/{a.h,A.H,d/x.o,d/.git,d/build/f,build/f,é.o}
            swiftfat format v.img --from in --spare 1M --exclude .git/ --exclude A.H --exclude '?.o' --exclude /build
            same "$(tree)" '/a.h /d/ /d/.git /d/build/ /d/build/f'
            swiftfat put v.img in/d new --exclude 'd/build' --exclude '.*'; same "$(swiftfat ls v.img new)" x.o
            swiftfat get v.img / out --exclude D --exclude '*.H'; same "$(find out -type f)" out/new/x.o
            """#)
    }

    @Test(arguments: ["fat16", "exfat"])
    func `A stick is kept current, and loses nothing while a source cannot be read`(type: String) throws {
        try sh(
            #"""
            mkdir -p m/{old/deep,kept}; for f in a b old/deep/c old/x.cue kept/d kept/e; do echo 1 >m/$f; done
            touch -d @1600000001.555 m/a m/b; swiftfat format v.img --size 20M --type \#(type); echo 1 >other; swiftfat put v.img m other /
            sync() { swiftfat put v.img m / --update --delete --exclude '*.cue' 2>&1; }
            same "$(sync)" '0 files copied, 5 skipped, 0 verified, 0 failed.'
            rm -r m/old m/kept/e; echo 2 >m/a; touch -d @1600000003 m/a; mv m/b m/B; before=$(tree)
            chmod 0 m/kept; fails denied sync; chmod 755 m/kept; ln -s nowhere m/link; fails nowhere sync; rm m/link; same "$(tree)" "$before"
            same "$(sync)" '1 file copied, 2 skipped, 0 verified, 0 failed, 3 removed.'
            same "$(tree) $(swiftfat get v.img m/a -)" '/m/ /m/a /m/b /m/kept/ /m/kept/d /m/old/ /m/old/x.cue /other 2'
            swiftfat put v.img m/kept/. / --delete; same "$(tree)" /d; sound v.img
            """#)
    }

    @Test func `Wildcards are expanded on the volume, and a name with brackets is itself`() throws {
        try sh(
            #"""
            mkdir -p in/{'[1]',1,2} out; touch in/{'[1]'/a.JPG,1/b.jpg,1/é.jpg,2/b.jpg,2/c.txt}; swiftfat format v.img --from in --spare 1M
            same "$(swiftfat ls v.img '?/?.JPG' | xargs)" '/1/b.jpg /1/é.jpg /2/b.jpg'
            swiftfat get v.img '[1]/*.jpg' '1/É*' out; same "$(ls out | xargs)" 'a.JPG é.jpg'; fails '*.raw' swiftfat get v.img '*.raw' out
            fails exists swiftfat mv v.img '?/b.*' /; swiftfat rm -rf v.img '[2]' '*.none'; fails .. swiftfat rm -r v.img '*/..'
            swiftfat rm v.img '*/*.jpg'; same "$(swiftfat ls -R v.img | sort | xargs)" '/1/ /2/ /2/c.txt /[1]/ /b.jpg'
            fails --parents swiftfat put v.img in/2/c.txt x/y/; swiftfat put -p v.img in/2/c.txt x/y/; swiftfat put -p v.img in/2/c.txt x/z/d
            same "$(swiftfat ls -R v.img x | xargs)" '/x/y/ /x/y/c.txt /x/z/ /x/z/d'
            """#)
    }

    @Test(arguments: ["fat12", "fat32", "exfat"])
    func `The serial and the boot flag are set with no mount`(type: String) throws {
        try sh(
            #"""
            swiftfat format v.img --size 40M --type \#(type) --label KEPT; same "$(swiftfat label v.img --serial 12AB-34CD)" ''
            same "$(blkid -p -o value -s UUID v.img) $(swiftfat label v.img)" '12AB-34CD KEPT'; sound v.img
            same "$(swiftfat check v.img | wc -l)" 1; fails 'partition table' swiftfat label v.img --boot on
            swiftfat format v.img --table mbr --force; cp v.img before; swiftfat label v.img --boot on
            same "$(cmp -l before v.img | xargs || true)" '447 0 200'; swiftfat label v.img --boot off; cmp before v.img
            """#)
    }

    @Test func `A refusal names the way out`() throws {
        try sh(
            #"""
            mkdir in; seq 99999 >in/kernel; swiftfat format v.img --from in; fails 'swiftfat rm' swiftfat put v.img in/kernel /
            seq 199999 >in/kernel; fails '--spare 0' swiftfat format v.img --from in --force; swiftfat format v.img --from in --force --spare 0
            gzip -k v.img; fails 'gzip -dk' swiftfat ls v.img.gz; fails 'save this in a file' swiftfat ls <(echo)
            swiftfat ls -lh v.img | grep -q '1.2 MiB'
            """#)
    }

    @Test func `undelete goes by the neighbours of a name, knows odd photos, and saves each once`() throws {
        try sh(
            #"""
            jpeg() { printf '\xff\xd8\xff\xe1  Exif%s' "${1-}"; seq 999; printf '\xff\xd9'; }
            mkdir in; jpeg >in/IMG_0001.JPG; (jpeg; head -c 9000 /dev/zero) >in/IMG_0002.JPG; jpeg >in/DSC_0001.JPG
            (jpeg 'Item:Length="32"'; printf '\0\0\0\x10ftypisomisom\0\0\0\x10mdat12345678') >in/IMG_0003.JPG
            swiftfat format v.img --from in --size 4M
            for name in IMG_0002 IMG_0003 DSC_0001; do mdel -i v.img ::$name.JPG; done
            for n in 1 2; do swiftfat undelete v.img --to out >/dev/null; done
            same "$(cd out; find . -type f -printf '%f\n' | sort | xargs)" 'IMG_0002.JPG IMG_0003.JPG _SC_0001.JPG'
            same "$(ls out)" whole
            """#)
    }
}
