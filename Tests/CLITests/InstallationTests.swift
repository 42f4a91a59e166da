import Foundation
import TestSupport
import Testing

@testable import FATCLI

struct InstallationTests {
    private let scratch: Scratch
    private let project = URL(filePath: #filePath + "/../../..").standardized.path

    init() throws {
        scratch = try Scratch()
        try scratch.sh(#"for name in mount fsck mkfs; do ln -s "$(command -v swiftfat)" $name.swiftfat; done"#)
    }

    @Test func `A staged installation points at its prefix, and uninstalling leaves no file`() throws {
        let install = "PREFIX=/opt/fat DESTDIR=$PWD/stage '\(project)/Scripts/install'"
        try scratch.sh(#"\#(install) --binary "$(command -v swiftfat)"; stage/opt/fat/bin/swiftfat --version"#)
        #expect(try scratch.sh("readlink stage/sbin/mount.swiftfat") == "/opt/fat/bin/swiftfat")
        #expect(try scratch.sh("grep -rhoE '[/a-z]*/bin/swiftfat' stage/etc | sort -u") == "/opt/fat/bin/swiftfat")
        // What systemd-fsck will search has both stand-ins.
        let path = try scratch.sh(
            "sed -n 's/^Environment=PATH=.*://p' stage/etc/systemd/system/systemd-fsck@.service.d/*")
        #expect(
            try scratch.sh("stage\(path)/fsck.vfat; stage\(path)/fsck.exfat").contains("fsck.exfat is not installed"))
        try scratch.sh("test -s stage/etc/udev/rules.d/90-swiftfat.rules; \(install) --uninstall")
        #expect(try scratch.sh("find stage ! -type d") == "")
    }

    @Test func `The helpers take the flags that mkfs, mount and fsck pass`() throws {
        defer { _ = try? scratch.run("fusermount3 -uqz dir") }
        try scratch.sh("truncate -s 40M v.img; mkdir dir; ./mkfs.swiftfat -F 32 -n CARD v.img")
        #expect(try scratch.sh("blkid -p -o value -s VERSION -s LABEL v.img") == "CARD\nFAT32")
        #expect(try scratch.run("./mkfs.swiftfat v.img").status == 1)
        #expect(try scratch.run("./mount.swiftfat v.img dir -o rw,bogus").status == 32)
        try scratch.sh("./mount.swiftfat v.img dir -f -n -v; if mountpoint -q dir; then exit 1; fi")
        try scratch.sh("./mount.swiftfat v.img dir -s -n -o rw,bogus,nofail,fmask=177 -t swiftfat; touch dir/file")
        #expect(try scratch.sh("stat -c %a dir/file; swiftfat unmount dir") == "600")

        // This marks a free cluster as used, in the first FAT.
        try scratch.sh(
            #"printf '\xff\xff\xff\x0f' | dd of=v.img bs=4 seek=$(($(od -An -tu2 -j14 -N2 v.img) * 128 + 99)) conv=notrunc"#
        )
        let statuses = try ["", "-n", "-y -n", "-a -f", "-p", "-Z"].map {
            try scratch.run("./fsck.swiftfat \($0) v.img").status
        }
        #expect(statuses == [4, 4, 4, 1, 0, 16])
    }

    @Test func `The manual is sound, and has every command and option`() throws {
        #expect(try scratch.sh("swiftfat generate manual >page; groff -man -ww -z page") == "")
        let text = try scratch.sh("groff -man -Tascii -P-cbou -rLL=200n page")
        for syntax in (Program.commands + Program.helpers + Program.plumbing).map({ $0.syntax }) {
            #expect(text.contains(Help.usage(of: syntax)) && text.contains(syntax.summary))
            #expect(syntax.options.allSatisfy { text.contains("--\($0.name)") })
        }
    }

    @Test(arguments: [
        ("unm", "unmount"), ("help unm", "unmount"), ("format x --ty", "--type"), ("format -t ex", "exfat"),
        ("format --table = ''", "mbr gpt none"), ("mount -f ''", "default"), ("mount -o ro x ''", "dirnames"),
        ("mount x y ''", ""), ("mount -o ro,mf", "ro,mfsymlinks"), ("mount -o ui", "nospace"),
        ("mount -o ro,shortname = wi", "win95 winnt"), ("mount --options = uid = 5,noe", "5,noexec"),
        ("mount -o errors =", "remount-ro continue panic"), ("mount -o uid = 5 x ''", "dirnames"),
    ])
    func `bash completes commands, options and values`(words: String, offer: String) throws {
        let script = """
            source <(swiftfat generate bash)
            compopt() { COMPREPLY=("$2"); }
            COMP_WORDS=(swiftfat \(words)); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _swiftfat; echo "${COMPREPLY[*]}"
            """
        #expect(try scratch.sh(script) == offer)
    }

    @Test(arguments: [
        (#"form\t--ty\tex\t-L A mkfs.s\t"#, "format --type=exfat -L A mkfs.swiftfat"),
        (#"mount -o mfs\tshortn\twinn\t "#, "mount -o mfsymlinks,shortname=winnt"),
    ])
    func `zsh completes commands, options and values`(keys: String, line: String) throws {
        let script = #"""
            zmodload zsh/zpty
            zpty shell zsh -f
            zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; swiftfat() { echo $* >result }'
            zpty -w shell $'swiftfat \#(keys); exit'
            while zpty -r shell line; do :; done
            """#
        try scratch.sh(
            #"swiftfat generate zsh >_swiftfat; timeout 60 zsh -fc "$S""#, environment: ["S": script])
        #expect(try scratch.sh("cat result") == line)
    }
}
