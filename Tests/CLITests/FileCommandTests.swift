import TestSupport
import Testing

struct FileCommandTests {
    let container: Container

    init() throws { container = try Container() }

    @Test(arguments: FormatFromTests.types)
    func `Files go in and come out as with cp, mkdir, mv and rm`(type: String) throws {
        try container.sh(
            #"""
            sample in "$(seq 40)"; touch -d @1600000000 in/config.txt in/overlays
            swiftfat format v.img --type \#(type) --size \#(type == "fat12" ? 12 : 40)M
            swiftfat mkdir v.img a/b c; swiftfat put v.img in/ A/B; swiftfat put v.img in c/named; swiftfat put v.img -- in/-r in/EFI /
            swiftfat mv v.img a/b/in c; swiftfat mv v.img c C; swiftfat mv v.img -- -r C/in/new; swiftfat rm -rf v.img a missing efi
            same "$(swiftfat ls v.img; swiftfat ls v.img c | sort | xargs)" $'C/\nin/ named/'; sound v.img
            [[ \#(type) == exfat ]] && mode=rw- || { mattrib -i v.img +r ::c/named/config.txt; mode=r--; }
            swiftfat get v.img c/NAMED copy; diff -r in copy; same "$(stat -c '%Y %A' copy/config.txt)" "1600000000 -${mode}r--r--"
            same "$(stat -c %Y copy/overlays)" 1600000000
            echo changed >in/EFI/BOOT/BOOTX64.EFI; swiftfat put v.img in/. c/named; swiftfat get v.img c/named/. copy --replace; diff -r in copy
            seq 99999 | swiftfat put v.img - c/in/new; swiftfat get v.img c/in/new - | cmp - <(seq 99999); sound v.img
            swiftfat get v.img c/in/new /dev/null; test -c /dev/null
            """#)
    }

    @Test(arguments: [
        ("ls v.img nothing", "nothing: No such file"), ("get v.img nothing .", "nothing: No such file"),
        ("get v.img d -", "d: Is a directory"), ("get v.img d f missing", "missing: there is no such folder"),
        ("get v.img f /dev/full", "No space left"), ("get v.img f missing/f", "missing/f: No such file"),
        ("put v.img nothing /", "nothing: No such file"), ("put v.img f d x", "x: there is no such folder"),
        ("put v.img f x/", "x/: there is no such folder"), ("put v.img f 'a?'", "cannot hold the name"),
        ("put v.img d f", "/f: a file has this name"), ("put v.img - d", "Give the new file's name"),
        ("put v.img - f /", "has no name"), ("put v.img f d/F /", "the destination takes it for f"),
        ("put v.img f LONGNA~1", "the short name of /Long name"), ("put v.img f x/y", "x/y: there is no such folder"),
        ("mkdir v.img f/x", "exists"), ("mv v.img d d/x", "cannot move into itself"), ("mv v.img f x/", "No such file"),
        ("mv v.img nothing d", "nothing: No such file"), ("rm v.img d", "add -r"), ("rm -r v.img /", "the root folder"),
        ("rm -r v.img d/.", "is not removed"), ("rm v.img f/", "Not a directory"),
        ("put v.img v.img /", "cannot hold itself"),
        ("put v.img . d/. /", "d/./F: the destination takes it for ./f"),
        ("put v.img old f d/F d/../d/F /", "2 items cannot be copied"),
        ("format w.img --from d --root-entries 9223372036854775807", "Give a number from 1"),
        ("rm v.img ../f", "leads out of the root"),
    ])
    func `A bad request names its cause and changes nothing`(request: String, cause: String) throws {
        try container.sh(
            #"""
            mkdir -p in/d; cd in; echo 1 >f; echo 2 >d/F; echo 3 >'Long name'; swiftfat format v.img --from . --spare 1M; cp v.img old
            fails "\#(cause)" swiftfat \#(request); cmp v.img old
            """#)
    }

    @Test(arguments: FormatFromTests.types)
    func `A file that does not fit leaves nothing, and what it would replace stays`(type: String) throws {
        try container.sh(
            #"""
            mkdir in; echo old >in/f; swiftfat format v.img --type \#(type) --from in --spare 34M --cluster-size \#(type == "fat12" ? "16K" : type == "fat16" ? "1K" : "512")
            before=$(swiftfat info v.img); head -c 35M /dev/urandom >big
            for name in f new; do
                fails full swiftfat put v.img big $name; fails full swiftfat put v.img - $name <big
            done
            same "$(swiftfat info v.img)" "$before"; same "$(swiftfat ls v.img) $(swiftfat get v.img f -)" 'f old'; sound v.img
            truncate -s 33M big; swiftfat put v.img big f; swiftfat get v.img f - | cmp - big; same "$(swiftfat ls v.img)" f; sound v.img
            """#)
    }

    @Test func `A full root is told from a full volume`() throws {
        try container.sh(
            #"""
            mkdir in; for n in {1..200}; do : >"in/$n A song with a title.mp3"; done; swiftfat format v.img --size 64M
            fails 'the root folder of this FAT16 volume is full' swiftfat put v.img in/. /; sound v.img
            """#)
    }

    @Test func `From a damaged volume, get takes what it can and names the rest`() throws {
        let said = try container.sh(
            #"""
            mkdir -p in/d out; cd in/d; seq 9000 >BROKEN; echo 1 >TWIN1; echo 2 >TWIN2; echo 3 >GOOD; echo 4 >abcde.text; echo 5 >$'esc.long name'; cd ../..
            swiftfat format v.img --from in --type fat16 >/dev/null; echo mine >out/BROKEN; echo outside >victim; ln -s ../victim out/GOOD
            poke() { printf "$2" | dd of=v.img bs=1 seek="$1" conv=notrunc status=none; }
            at() { LC_ALL=C grep -obUaP "$1" v.img | head -1 | cut -d: -f1; }
            poke "$(at TWIN2)" TWIN1; poke "$(at 'a\x00b\x00c\x00d\x00e')" '.\0.\0/\0.\0.'; poke "$(at 'e\x00s\x00c\x00')" '\x1b'
            for table in 1 $((1 + $(od -An -tu2 -j22 -N2 v.img))); do poke $((table * 512 + 2 * 20)) '\0\0'; done
            swiftfat get v.img d/. out --replace 2>&1 && false
            same "$(cat out/{BROKEN,GOOD,TWIN1,TWIN1.duplicate,.._...text} victim | xargs)" 'mine 3 1 2 4 outside'
            test -s out/BROKEN.partial; cmp -n "$(stat -c %s out/BROKEN.partial)" out/BROKEN.partial in/d/BROKEN
            swiftfat ls v.img d | grep -qF '\u{1b}sc.long name'; swiftfat ls --json v.img d | grep -qF '\u001bsc.long name'
            """#)
        #expect(said.split(separator: "\n").count == 3 && said.hasSuffix("1 failed."), "\(said)")
        #expect(said.contains("is saved as BROKEN.partial") && said.contains("saved as TWIN1.duplicate"), "\(said)")
    }

    @Test func `get finds a name for what the host cannot call by its own`() throws {
        try container.sh(
            #"""
            mkdir -p in/d out/f; echo 1 >in/f; echo 2 >in/d/x; echo mine >out/d; swiftfat format v.img --from in --spare 1M
            long=$(printf '日%.0s' {1..100}); swiftfat mkdir v.img "$long"; for n in 3 4; do echo $n | swiftfat put v.img - "$long/$long$n.jpg"; done
            fails 'too long' swiftfat get v.img / out
            same "$(cat out/{d,f.duplicate,d.duplicate/x} out/日*/*.jpg out/日*/*.jpg.duplicate | xargs)" 'mine 1 2 3 4'
            """#)
    }

    @Test func `A path that stands for an open stream is used as that`() throws {
        try container.sh(
            #"""
            swiftfat format v.img --size 1M; swiftfat put v.img <(echo during) f; mattrib -i v.img +h ::f
            (echo before; swiftfat get v.img f /dev/stdout; echo after) >log; same "$(xargs <log)" 'before during after'
            swiftfat put v.img /dev/stdin f <log; swiftfat ls -l v.img | grep -q '^--h-a  *20 '
            """#)
    }

    @Test func `put looks at what the volume holds before it copies anything`() throws {
        try container.sh(
            #"""
            mkdir -p in/d/z new/d; echo new | tee new/d/{a,z} longfilename.txt 'longfi~1.txt'; swiftfat format v.img --from in --spare 1M; cp v.img old
            fails '/d/z: a folder has this name' swiftfat put v.img new/d /; cmp v.img old
            swiftfat put v.img longfilename.txt 'longfi~1.txt' /; swiftfat put v.img new/d copy/; same "$(swiftfat ls -R v.img | wc -l)" 7
            said=$(swiftfat get v.img d $'o\xff' 2>&1) || same $? 2; [[ $said == *'not UTF-8'* ]]
            """#)
    }

    @Test func `get does not replace the image that it reads`() throws {
        try container.sh(
            "mkdir in; echo x >in/v.img; swiftfat format v.img --from in; cp v.img old; fails duplicate swiftfat get v.img / .; cmp v.img old"
        )
    }

    @Test func `ls prints one JSON array, however long`() throws {
        try container.sh(
            #"""
            mkdir -p in/Folder in/none; (cd in/Folder; touch {1..1100}); swiftfat format v.img --from in
            same "$(swiftfat ls --json v.img none)" $'[\n]'
            swiftfat ls --json v.img folder >list; same "$(grep -c '},$' list) $(grep -c '}$' list)" '1099 1'
            swiftfat ls --json v.img folder/7 | grep '"kind":"file"' | grep -q '"path":"/Folder/7","pieces":0,"size":0'
            """#)
    }

    @Test func `A link is a SOURCE like any other`() throws {
        try container.sh(
            #"""
            sample in 1; truncate -s 4M v.img; swiftfat serve v.img socket >/dev/null 2>&1 & server=$!; trap 'kill $server' EXIT
            until [[ -S socket ]]; do sleep 0.02; done
            swiftfat format link:socket --from in/overlays; swiftfat put link:socket in/config.txt in/Gr* /; swiftfat rm link:socket config.txt
            same "$(swiftfat get link:socket grüße\ 日本.txt board-revision-1.dtbo - | xargs)" 'hello 1 2 3 4 5 6 7 8 9'
            """#)
    }

    @Test func `A put that is interrupted leaves the old file on a clean volume`() throws {
        try container.sh(
            #"""
            mkdir in; echo old >in/f; swiftfat format v.img --from in --spare 30M; mkfifo pipe
            swiftfat put v.img - f <pipe & put=$!; exec 3>pipe; head -c 1M /dev/zero >&3; kill -TERM $put; exec 3>&-
            wait $put 2>/dev/null || same $? 143; same "$(swiftfat get v.img f -)" old; sound v.img
            swiftfat format v.img --size 5G --type exfat --force; truncate -s 3G big; swiftfat put v.img big f & put=$!
            until (($(stat -c %b v.img) > 8192)); do sleep 0.01; done; kill -TERM $put
            wait $put 2>/dev/null || same $? 143; same "$(swiftfat ls v.img)" ''; sound v.img
            """#)
    }
}
