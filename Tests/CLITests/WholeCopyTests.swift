import TestSupport
import Testing

/// A copy that exits with 0 is whole, and what is removed from an image is gone.
struct WholeCopyTests {
    private static let helpers = #"""
        at() { LC_ALL=C grep -obUaP "$1" v.img | head -1 | cut -d: -f1; }
        gone() { ! LC_ALL=C grep -qaP "$1" v.img || { echo "$1 is still there"; false; }; }
        # Gives the second of two short names the first cluster of the first.
        cross() { dd if=v.img of=v.img bs=1 count=2 skip=$(($(at $1) + 26)) seek=$(($(at $2) + 26)) conv=notrunc status=none; }

        """#

    let container: Container

    init() throws { container = try Container() }

    private func sh(_ script: String) throws { try container.sh(Self.helpers + script) }

    @Test func `get skips what is the same, and replaces another file only when told to`() throws {
        try sh(
            #"""
            mkdir one two out; echo 1 | tee one/A.JPG {one,two}/B.JPG >/dev/null; echo 2 >two/A.JPG; echo 3 >two/C.JPG
            touch -d @1600000000 one/* two/*; for card in one two; do swiftfat format $card.img --from $card; done
            swiftfat get one.img / out; first=$(stat -c %i out/*); swiftfat get one.img / out; same "$(stat -c %i out/*)" "$first"
            fails '/A.JPG: a different file of this name is there. Add --keep-both' swiftfat get two.img / out
            fails --replace swiftfat get two.img A.JPG out/B.JPG; same "$(cat out/* | xargs)" '1 1 3'
            for n in 1 2; do swiftfat get two.img / out --keep-both; done; same "$(ls -A out | wc -l) $(cat 'out/A (2).JPG')" '4 2'
            fails contradict swiftfat get two.img / out --keep-both --replace
            chmod 600 out/A.JPG; swiftfat get two.img / out --replace; same "$(cat out/A.JPG) $(stat -c %a out/A.JPG)" '2 600'
            """#)
    }

    @Test func `A file that is piped from get to put on one volume is not emptied`() throws {
        try sh(
            #"""
            mkdir in; echo quiet >in/cmdline.txt; swiftfat format v.img --from in --spare 1M
            (sleep 0.5; swiftfat get v.img cmdline.txt -) | sed s/quiet/loud/ | swiftfat put v.img - cmdline.txt
            same "$(swiftfat get v.img cmdline.txt -)" loud
            """#)
    }

    @Test func `Folders that are nested almost to the limit are listed, copied and removed`() throws {
        try sh(
            #"""
            swiftfat format v.img --size 20M; swiftfat mkdir v.img $(printf 'a/%.0s' {1..1020})
            same "$(swiftfat ls v.img -R | wc -l)" 1020; swiftfat get v.img / out; same "$(find out -name a | wc -l)" 1020
            swiftfat rm -r v.img a; same "$(swiftfat ls v.img)" ''; rm -r out
            """#)
    }

    @Test func `A get that is killed leaves no part under a name, and the next removes its draft`() throws {
        try sh(
            #"""
            mkdir in out; seq 400000 >in/film; swiftfat format v.img --from in; cp v.img w.img
            swiftfat serve v.img socket --bandwidth 200K >/dev/null 2>&1 & server=$!; trap 'kill $server' EXIT
            until [[ -S socket ]]; do sleep 0.02; done; swiftfat get link:socket film out & get=$!
            until [[ $(ls -A out) ]]; do kill -0 $get; sleep 0.02; done; kill -KILL $get; wait $get 2>/dev/null || true
            same "$(ls out) $(ls -A out | wc -l)" ' 1'
            swiftfat get w.img film out; same "$(ls -A out)" film; cmp in/film out/film
            """#)
    }

    @Test func `A get into a pipe waits for its reader, and ends at a signal whether or not one reads`() throws {
        try sh(
            #"""
            mkdir in; seq 400000 >in/film; swiftfat format v.img --from in; mkfifo pipe
            swiftfat get v.img film pipe & cmp pipe in/film; wait $!
            ends() { timeout -k 20 0.3 swiftfat get v.img film pipe && false || same $? 124; }
            ends; exec 3<>pipe; ends
            """#)
    }

    @Test func `Files that share clusters are neither passed off as sound nor wiped`() throws {
        try sh(
            #"""
            mkdir in; echo 1 >in/FIRST; echo 2 >in/OTHER; echo 3 >in/SOUND; swiftfat format v.img --from in --spare 1M; cross FIRST OTHER
            fails 'shares clusters' swiftfat get v.img / out; same "$(ls out | xargs)" 'FIRST.unsure OTHER.unsure SOUND'
            fails 'shares clusters' swiftfat get v.img OTHER -; swiftfat get v.img SOUND -; cp v.img old
            for change in 'rm v.img OTHER' 'put v.img in/SOUND OTHER' 'mv v.img SOUND OTHER'; do fails 'shares clusters' swiftfat $change; done
            cmp v.img old
            """#)
    }

    @Test func `Hundreds of names that are one on the host each get their own`() throws {
        try sh(
            #"""
            mkdir in; for n in {100..399}; do echo $n >in/TWIN$n; done; swiftfat format v.img --from in --type fat16
            LC_ALL=C sed -i 's/TWIN[1-3][0-9][0-9]/TWIN000/g' v.img
            for n in 1 2; do fails duplicate-299 swiftfat get v.img / out; same "$(cat out/* | sort | xargs)" "$(echo {100..399})"; done
            """#)
    }

    @Test(arguments: FormatFromTests.types)
    func `What rm, put and mv remove from an image is no longer in it`(type: String) throws {
        try sh(
            #"""
            mkdir -p in/d in/Keyring; for name in Keyfile d/Keypair Keyring/Keyhole replaced target; do (seq 3000; echo SECRET) >in/$name; done
            echo 1 | tee in/kept in/Keynote blank >/dev/null; swiftfat format v.img --type \#(type) --from in --spare 100K
            swiftfat rm -r v.img Keyfile d/Keypair Keyring; swiftfat put v.img blank replaced; swiftfat mv v.img Keynote target
            yes SECRET | head -c 50M >large || true; fails full swiftfat put v.img - large <large
            gone SECRET; gone 'K\x00e\x00y|EY(FILE|PAIR|RING|HOLE|NOTE)'; sound v.img; same "$(swiftfat get v.img kept replaced target - | xargs)" '1 1 1'
            """#)
    }

    @Test func `A last dot is part of a name, in every copy`() throws {
        try sh(
            #"""
            mkdir -p in/R.E.M{,.}; echo 1 >in/R.E.M/x; echo 2 >in/R.E.M./x.; swiftfat format v.img --from in --spare 1M
            for n in 1 2; do swiftfat put v.img in/. copy; done; swiftfat get v.img / out; diff -r in out/copy; diff -r -x copy in out
            """#)
    }

    @Test func `A file may be named twice, and stays writable`() throws {
        try sh(
            #"""
            mkdir -p in/d 'bad/a?'; echo 1 >in/d/f; chmod 444 in/d/f; touch 'bad/a?/b?'; swiftfat format v.img --from in --spare 1M
            swiftfat put v.img in/d/f in/d in/d/. ./in/d/f in/d /; same "$(swiftfat ls -lR v.img | grep -c '^----a')" 2
            fails 'bad/a?/b?: FAT' swiftfat put v.img bad /; fails 'bad/a?/b?: FAT' swiftfat format w.img --from bad
            """#)
    }
}
