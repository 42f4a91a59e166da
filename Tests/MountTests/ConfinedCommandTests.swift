import Testing

/// What a command may no longer do once it reads a medium, and what must work all the same.
@Suite(.needsRoot) struct ConfinedCommandTests {
    /// `allows EXPECTED WORD...` runs the probe as `$runner`. Everything is open to anybody, so no mode stops it.
    private static let setting = #"""
        umask 0; chmod 777 .; mkdir in out; echo a | tee secret in/file out/old >/dev/null; make_volume fat12; chmod 666 v.img
        cp "$(command -v ConfinementProbe)" "$(command -v swiftfat)" .
        user="setpriv --reuid 4321 --regid 4322 --clear-groups"; sudo="env SUDO_UID=4321 SUDO_GID=4322"
        allows() { same "$1" "$(${runner:-} ./ConfinementProbe command "${@:2}" | xargs)"; }

        """#

    @Test(arguments: ["", "$user", "$sudo"])
    func `A confined command opens no file outside its paths`(runner: String) throws {
        try play(
            Self.setting + #"""
                runner="\#(runner)"
                allows read=v.img medium=v.img {read,write,remove}={v.img,secret,in/file} create=new socket=-
                allows "read=v.img write=v.img" writable=v.img {read,write,remove}={v.img,secret} read=/etc/passwd
                allows read=in/file input=in {read,write,remove}={in/file,secret,in/../secret} create=in/new
                allows "read=out/old create=out/new remove=out/old" output=out read={out/old,secret} \
                    create={out/new,new} setuid=out/program remove={out/old,secret}
                allows "" medium=v.img output=out {peek,empty}=secret chmod=v.img
                """#)
    }

    @Test func `A link leads out of an input only if links are followed`() throws {
        try play(
            Self.setting + #"""
                ln -s ../secret in/link; ln -s .. in/up
                allows read=in/link input=in read=in/link read=in/up/../secret
                allows "" input=in links=kept read=in/link read=in/up/secret
                """#)
    }

    @Test func `A command that saves cannot turn a named path into a way out`() throws {
        try play(
            Self.setting + #"""
                cp v.img out/v.img
                allows "remove=out/v.img point=out/v.img" medium=out/v.img output=out {remove,point,read}=out/v.img
                allows "remove=out/old point=out/old" input=out/old output=out {remove,point,read}=out/old
                """#)
    }

    @Test func `A command that is to make one name gets nothing else in that folder`() throws {
        try play(
            Self.setting + #"""
                allows "name=copy create=out/copy/file" output=out/copy {read,write,remove}=out/old create=out/new \
                    name={new,../copy,copy} create=out/copy/file
                allows "" output=out/unused; same "copy old" "$(names out)"
                """#)
    }

    @Test func `Another way to the medium shows its locks, and none of its bytes`() throws {
        try play(
            Self.setting
                + #"attach; chmod 600 v.img; allows open=$PWD/v.img medium=$volume {open,read,write}=$PWD/v.img"#)
    }

    @Test func `No command reads a medium before it has given up root`() throws {
        try play(
            Self.setting + #"""
                swiftfat format v.img --force --size 8M --table mbr >/dev/null; swiftfat put v.img in /
                ln -s swiftfat fsck.swiftfat; export XDG_STATE_HOME=$PWD/state
                traced() {
                    strace -f -yy -o trace -e trace=read,pread64,seccomp,setresuid,clone,clone3 $sudo "$@" >/dev/null
                    same "after" "$(awk -v main="$(head -n 1 trace | cut -d' ' -f1)" '
                        /CLONE_THREAD/ { threads = 1 }
                        $1 == main && $2 ~ /^setresuid\([1-9]/ { dropped = 1 }
                        $1 == main && $2 ~ /^seccomp\(/ && dropped && !threads { confined = 1 }
                        $2 ~ /^(read|pread64)\(.*v\.img/ { print confined ? "after" : "before"; exit }' trace)"
                }
                traced ./fsck.swiftfat -a v.img
                while read -r command; do traced ./swiftfat $command; done <<<'info v.img
                    ls v.img
                    label v.img NEW --boot on
                    check v.img --repair
                    get v.img in out
                    put v.img secret /
                    mkdir v.img folder
                    mv v.img folder other
                    attrib v.img secret --set h
                    rm v.img secret
                    undelete v.img --to rescued
                    resize v.img --size 6M
                    defragment v.img
                    sort v.img
                    test v.img --force
                    format copy.img --from v.img
                    format v.img --force --partition 1'
                """#)
    }

    @Test func `What is saved under sudo is the user's, wherever the user may write`() throws {
        try play(
            Self.setting + #"""
                swiftfat put v.img in /; mcopy -i v.img secret ::; mdel -i v.img ::secret; chmod 600 v.img
                owners() { find "$@" -printf '%U:%G\n' | sort -u | xargs; }
                $sudo swiftfat get v.img in out; $sudo swiftfat get v.img in copy; $sudo swiftfat get v.img in/file one
                $sudo swiftfat undelete v.img --to new/rescued >/dev/null; $sudo swiftfat format new.img --size 1M >/dev/null
                same 4321:4322 "$(owners out/in copy one new new.img)"
                mkdir -m 755 roots; mkdir -m 700 others; chown 5000 others
                for folder in roots others; do $sudo swiftfat get v.img in $folder; swiftfat get v.img in/file $folder/one; done
                same 0:0 "$(owners {roots,others}/{in,one})"
                mkdir merged; mkdir -m 755 merged/in; $sudo swiftfat get v.img IN merged; cmp in/file merged/in/file
                chown -R 5000 merged/in; rm merged/in/file; swiftfat get v.img / merged; cmp in/file merged/in/file
                """#)
    }

    @Test func `Root still copies what only root may read`() throws {
        try play(
            Self.setting + #"""
                mkdir -m 700 in/closed; echo key >in/closed/key; chmod 600 in/closed/key secret; chown 5000 in/closed/key
                ln -s ../../secret in/closed/link; chmod 700 .
                $sudo swiftfat put v.img "$PWD/in" / --verify >/dev/null
                swiftfat put v.img "$PWD"/in/closed/{key,key} /
                same "key a" "$(swiftfat get v.img in/closed/{key,link} - | xargs)"
                swiftfat format new.img --from in --mfsymlinks >/dev/null; swiftfat get new.img / copy --mfsymlinks
                diff -r --no-dereference in copy
                """#)
    }

    @Test(arguments: [
        "$user", "strace -f -o /dev/null -e inject=landlock_create_ruleset:error=ENOSYS",
        "setpriv --bounding-set -all", "unshare --user --map-root-user", "$user fakeroot",
    ])
    func `The commands work for an ordinary user, and in a container`(runner: String) throws {
        try play(
            Self.setting + #"""
                run() { \#(runner) ./swiftfat "$@" >/dev/null; }
                run format new.img --from in --spare 1M; run put new.img secret /; run check new.img
                run get new.img / copy; run get new.img secret one; cmp in/file copy/file; cmp secret one
                same "" "$(find . -name '.swiftfat*')"
                """#)
    }

    @Test func `Odd paths and settings make no difference`() throws {
        try play(
            Self.setting + #"""
                echo 1 >$'\xc3\xa9'; echo 2 >$'e\xcc\x81'; chmod 600 secret $'\xc3\xa9' $'e\xcc\x81'
                swiftfat put v.img $'\xc3\xa9' $'e\xcc\x81' secret/ /
                swiftfat get v.img secret /dev/fd/5/through 5<out; cmp secret out/through
                (umask 0277; $user ./swiftfat get v.img secret masked); same 400 "$(stat -c %a masked)"
                mkdir -m 755 roots; (trap '' CHLD; exec $sudo swiftfat get v.img secret roots); cmp secret roots/secret
                echo old >shared; chmod 664 shared; (umask 077; swiftfat get v.img secret shared --replace)
                same 664 "$(stat -c %a shared)"; swiftfat undelete v.img --to a/b/.. >/dev/null
                fails 'Read-only file system' apart 'mount -t tmpfs -o ro none out; swiftfat get v.img / out/copy'
                """#)
    }

    @Test(.needsFuse) func `A copy goes to a mounted volume under any spelling of its folder`() throws {
        try play(
            Self.setting + #"""
                swiftfat format old.img --from in >/dev/null; up; mkdir m/DCIM
                swiftfat get old.img file m/dcim; swiftfat get old.img / m/dcim/new; swiftfat get old.img file m/Dcim/one
                same "file new one" "$(names m/DCIM)"; cmp in/file m/DCIM/new/file; down
                """#)
    }
}
