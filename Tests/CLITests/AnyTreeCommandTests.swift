import TestSupport
import Testing

struct AnyTreeCommandTests {
    let container: Container

    init() throws { container = try Container() }

    @Test(arguments: ["fat16", "exfat"])
    func `Links and any name go in and come out with the flags, which the refusals name`(type: String) throws {
        try container.sh(
            #"""
            mkdir -p 'in/12:30 '; echo 1 >in/x; echo 2 >in/x.; ln -s $'\xff' in/odd; ln -s .. 'in/12:30 /up?'; touch -h -d @1600000000 in/odd
            any='--mfsymlinks --mapposix'
            fails --mfsymlinks swiftfat format v.img --from in --mapposix; fails --mapposix swiftfat format v.img --from in --mfsymlinks
            swiftfat format v.img --type \#(type) --size 20M --from in $any; swiftfat get v.img / out $any; diff -r --no-dereference in out
            fails --mfsymlinks swiftfat put v.img in/odd /; fails --mapposix swiftfat put v.img in/x a:b
            swiftfat put v.img in copy $any
            swiftfat put v.img in/. copy $any; swiftfat get v.img copy/. out $any; diff -r --no-dereference in out
            same "$(stat -c %Y out/odd)" 1600000000
            swiftfat mkdir v.img 'a*' $any; swiftfat mv v.img '12:30 /up?' 'a*' $any; swiftfat rm -r v.img '12:30 ' x. $any
            swiftfat ls v.img 'a*' -l $any | grep -q '^l.* up? -> \.\.$'; swiftfat ls v.img 'a*' --json $any | grep -q '"target" *: *"\.\."'
            same "$(swiftfat get v.img x -) $(swiftfat get v.img odd - | wc -c)" '1 1067'; fails 'not followed' swiftfat get v.img odd - $any
            ln -s "$(printf 'x%.0s' {1..1025})" long; fails 'at most 1024' swiftfat put v.img long / $any; sound v.img
            """#)
    }

    @Test func `Nothing is written through a link that came from the volume`() throws {
        try container.sh(
            #"""
            mkdir -p in/a in/b/folder outside out; echo mine >outside/file; echo theirs | tee in/b/file >in/b/folder/file
            ln -s "$PWD/outside" in/a/folder; ln -s "$PWD/outside/file" in/a/file; swiftfat format v.img --from in --mfsymlinks
            fails duplicate swiftfat get v.img a/. b/. out --mfsymlinks; test -L out/file
            fails 'symbolic link' swiftfat get v.img b/file out/file --mfsymlinks
            fails 'symbolic link' swiftfat get v.img b/file out/folder --mfsymlinks
            fails duplicate swiftfat get v.img b/. out --mfsymlinks --replace
            same "$(ls outside) $(cat outside/file out/file | xargs)" 'file mine theirs'
            """#)
    }
}
