import Glibc
import TestSupport

/// Where images are built: an ordinary user's folder on a machine with no /dev/fuse and no loop devices.
struct Container {
    private static let helpers = #"""
        fails() { local said status=0; said=$("${@:2}" 2>&1) || status=$?; [[ $status == 1 && $said == *"$1"* ]] || { echo "$status: $said"; false; }; }
        same() { [[ $1 == "$2" ]] || { echo "'$1' is not '$2'"; false; }; }
        sound() {
            local type; type=$(blkid -p -o value -s TYPE "$1")
            same "$(fsck.$type -n "$1" | wc -l)" 2; swiftfat check "$1" >/dev/null
        }
        sample() {
            mkdir -p "$1"/{EFI/BOOT,overlays,'empty folder'}
            seq 200000 >"$1/EFI/BOOT/BOOTX64.EFI"; : >"$1/config.txt"; echo hello >"$1/Grüße 日本.txt"; echo dash >"$1/-r"
            for n in $2; do seq "$((n * 9))" >"$1/overlays/board-revision-$n.dtbo"; done
        }
        """#

    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    /// Runs a bash script that must succeed, and returns what it printed.
    @discardableResult
    func sh(_ script: String) throws -> String {
        let environment = ["SCRIPT": Self.helpers + "\n" + script]
        guard getuid() == 0 else { return try scratch.sh(#"eval "$SCRIPT""#, environment: environment) }
        // The build folder may lie where that user cannot reach it.
        return try scratch.sh(
            #"""
            mkdir -p .bin .dev work; touch .bin/swiftfat; chown 500:500 work; chmod 755 .
            unshare --mount bash -euc '
                \#(Scratch.leaveOthersMounts)
                mount --bind "$(command -v swiftfat)" .bin/swiftfat; mount -t tmpfs -o mode=755 none .dev
                cp -a /dev/{null,zero,full,urandom,fd,stdin,stdout} .dev; mount --move .dev /dev; export PATH=$PWD/.bin:$PATH; cd work
                exec setpriv --reuid 500 --regid 500 --clear-groups bash -euo pipefail -c "test ! -e /dev/fuse; $SCRIPT"'
            """#, environment: environment)
    }
}
