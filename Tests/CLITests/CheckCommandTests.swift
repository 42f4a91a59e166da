import Foundation
import TestSupport
import Testing

struct CheckCommandTests {
    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    private func expectOneRepairIsEnough(finding: String, sourceLocation: SourceLocation = #_sourceLocation) throws {
        let check = try scratch.run("touch -d @1 v.img; swiftfat check v.img")
        #expect(check.status == 4 && check.output.contains(finding), "\(check.output)", sourceLocation: sourceLocation)
        #expect(try scratch.sh("stat -c %Y v.img") == "1", sourceLocation: sourceLocation)
        #expect(try scratch.run("swiftfat check --repair v.img").status == 1, sourceLocation: sourceLocation)
        try scratch.sh("swiftfat check v.img; fsck.vfat -n v.img")
    }

    @Test(arguments: [
        "mkfs.vfat -F12", "mkfs.vfat -F16 -n LABEL", "mkfs.vfat -F32", "mkfs.exfat -L Label", "swiftfat format",
    ])
    func `A fresh volume is clean, in one line`(command: String) throws {
        let output = try scratch.sh("truncate -s 40M v.img; \(command) v.img >/dev/null; swiftfat check v.img")
        #expect(output.hasPrefix("v.img: ") && output.hasSuffix(" used. Clean.") && !output.contains("\n"), "\(output)")
    }

    @Test func `A second FAT that a device never updates is brought up to date`() throws {
        try scratch.sh(
            """
            mkfs.vfat -C -F32 v.img 40000; seq 50000 >a
            size=$(($(od -An -tu4 -j36 -N4 v.img)))
            dd if=v.img of=second skip=$((32 + size)) count=$size
            mcopy -i v.img a ::a
            dd if=second of=v.img seek=$((32 + size)) conv=notrunc
            """)
        try expectOneRepairIsEnough(finding: "error: the copies of the FAT differ")
        try scratch.sh("mtype -i v.img ::a | cmp - a")
    }

    @Test func `A folder whose cluster is free in both FATs gets it back`() throws {
        try scratch.sh(
            """
            mkfs.vfat -C -F16 -R1 -a v.img 20000; mmd -i v.img ::DIR; echo a >a; mcopy -i v.img a ::DIR/a
            for fat in 1 $((1 + $(od -An -tu2 -j22 -N2 v.img))); do
                dd if=/dev/zero of=v.img bs=1 seek=$((fat * 512 + 4)) count=2 conv=notrunc
            done
            """)
        try expectOneRepairIsEnough(finding: "error: /DIR: its clusters break off")
        #expect(try scratch.sh("mtype -i v.img ::DIR/a") == "a")
    }

    @Test func `Short names in a code page are no fault, and are shown by it`() throws {
        try scratch.sh(
            #"""
            mkfs.vfat -C v.img 1440; touch XXX.TXT; mcopy -i v.img XXX.TXT ::
            printf '\x05\xe5\xe5' | dd of=v.img bs=1 seek=$((19 * 512)) conv=notrunc
            swiftfat check v.img --codepage 850
            printf '\x01' | dd of=v.img bs=1 seek=$((19 * 512 + 28)) conv=notrunc
            """#)
        #expect(try scratch.run("swiftfat check v.img --codepage 850").output.hasPrefix("error: /ÕÕÕ.TXT: "))
    }

    @Test(arguments: ["mkfs.vfat -F32", "mkfs.exfat"], ["128M", "1M"])
    func `A volume larger than its device is refused with both sizes`(command: String, size: String) throws {
        try scratch.sh("truncate -s 256M v.img; \(command) v.img; truncate -s \(size) v.img; touch -d @1 v.img")
        for words in ["check", "check --repair"] {
            let outcome = try scratch.run("swiftfat \(words) v.img")
            #expect(outcome.status == 4 && !outcome.output.contains("boot sector"), "\(outcome.output)")
            #expect(outcome.output.contains("256 MiB") && outcome.output.contains("only \(size.dropLast()) MiB"))
        }
        #expect(try scratch.sh("stat -c %Y v.img") == "1")
    }

    @Test func `JSON gives each finding a kind and a path, and no name can steer the terminal`() throws {
        try scratch.sh(
            #"""
            mkfs.vfat -C v.img 1440; touch XXX; mcopy -i v.img XXX ::
            printf '\x1b' | dd of=v.img bs=1 seek=$((19 * 512 + 1)) conv=notrunc
            """#)
        #expect(try scratch.run("swiftfat check v.img").output.hasPrefix(#"error: /X\u{1b}X: "#))

        let output = try scratch.run("swiftfat check --json --repair v.img").output
        let report = try #require(try JSONSerialization.jsonObject(with: Data(output.utf8)) as? [String: Any])
        let finding = try #require((report["findings"] as? [[String: Any]])?.first)
        #expect(report["result"] as? String == "repaired" && report["type"] as? String == "fat12")
        #expect(finding["kind"] as? String == "bad-name" && finding["path"] as? String == "/X\u{1B}X")
    }

    @Test(arguments: [("zeros", 8), ("missing", 8), ("v.img --codepage 1", 8), ("v.img --repiar", 16)])
    func `What cannot be checked gets one line and fsck's code`(words: String, status: Int32) throws {
        try scratch.sh("truncate -s 1M zeros; mkfs.vfat -C v.img 1440")
        let outcome = try scratch.run("swiftfat check \(words)")
        #expect(outcome.status == status && outcome.output.count { $0 == "\n" } == 1, "\(outcome.output)")
    }

    @Test(arguments: ["swiftfat format v --size 17M --from in", "mkfs.vfat -C v 1440; mcopy -s -i v in/* ::"])
    func `A zeroed boot sector comes back with the root's true size`(making: String) throws {
        try scratch.sh(
            """
            for d in 0 1 2; do mkdir -p in/d$d/sub; seq $d 5000 >in/d$d/sub/f; done; \(making)
            dd if=/dev/zero of=v count=1 conv=notrunc
            XDG_STATE_HOME=$PWD swiftfat check --repair v || [ $? = 1 ]
            mkdir out; swiftfat get v /. out; diff -r in out
            """)
    }

    @Test(arguments: ["4 72", "76 1"])
    func `Erased flash in the FATs or the root is no evidence against a boot sector`(sectors: String) throws {
        try scratch.sh(
            #"""
            mkdir in out; for n in $(seq 10 29); do printf '%16384d' $n >in/F$n; done
            mkfs.vfat -C v 17000; mcopy -i v in/* ::; head -c 512 v >boot; set -- \#(sectors)
            head -c $((512 * $2)) /dev/zero | tr '\0' '\377' | dd of=v seek=$1 conv=notrunc
            XDG_STATE_HOME=$PWD swiftfat check --repair v || [ $? = 1 ]
            swiftfat check v; cmp -n 512 v boot; swiftfat get v /. out
            [ "$(find out -type f -exec md5sum {} + | cut -c-32 | sort)" = "$(md5sum in/* | cut -c-32 | sort)" ]
            """#)
    }

    @Test func `A root that reaches into the files is not cleared`() throws {
        try scratch.sh(
            #"""
            mkdir in; for n in 1 2 3 4; do seq $n 9000 >in/$n.dat; truncate -s 20K in/$n.dat; done
            mkfs.vfat -C -F16 -a -s1 -r528 v 17000; mcopy -i v in/* ::
            printf '\x20' | dd of=v bs=1 seek=17 conv=notrunc; cp v before
            """#)
        #expect(try scratch.run("XDG_STATE_HOME=$PWD swiftfat check --repair v").status == 8)
        try scratch.sh("cmp v before")
    }

    @Test func `A mounted volume is refused`() throws {
        try scratch.sh("mkfs.vfat -C v.img 1440; mkdir m; swiftfat mount v.img m")
        defer { _ = try? scratch.run("swiftfat unmount m") }
        for words in ["check", "check --repair"] {
            let outcome = try scratch.run("swiftfat \(words) v.img")
            #expect(outcome.status == 8 && outcome.output.contains("mounted"), "\(outcome.output)")
        }
    }
}
