import Glibc
import SwiftFAT
import TestSupport
import Testing

/// Copies of names that the source tells apart, and the destination might not.
struct NamesakeTests {
    @Test(arguments: [("a.", "a\u{F029}"), ("a", "A"), ("Long file name.txt", "LONGFI~1.TXT")])
    func `Two names for one file of the volume fail a copy, which names both`(old: String, other: String) async throws {
        let scratch = try Scratch()
        try scratch.sh("mkdir d; echo 1 >'d/\(old)'; echo 2 >'d/\(other)'")
        try await Volume.with(.formatted()) { volume in
            try await volume.put("old", old)
            let error = await #expect(throws: VolumeError.self) {
                try await HostFolder(scratch.path).copy("d", to: "/", in: volume, replacing: true)
            }
            #expect(error?.errno == EEXIST)
            let words = error?.context.split { "/:".contains($0) }.map(String.init) ?? []
            #expect(words.contains(old) && words.contains(other), "\(words)")
            #expect(try await volume.text(old) == "old")
        }
    }

    @Test func `A file is not replaced through its short alias`() async throws {
        let scratch = try Scratch()
        try scratch.sh("mkdir d; echo new >d/LONGFI~1.TXT")
        try await Volume.with(.formatted()) { volume in
            try await volume.put("old", "Long file name.txt")
            let host = try await HostFolder(scratch.path)
            #expect(await code { try await host.copy("d", to: "/", in: volume, replacing: true) } == EEXIST)
            #expect(try await volume.text("Long file name.txt") == "old")
        }
    }

    @Test(arguments: [("ß", "SS"), ("é", "e\u{301}"), ("LONG FILE NAME.TXT", "LONGFI~1.TXT")])
    func `Names that a volume can keep apart are both copied, and both replaced`(one: String, other: String)
        async throws
    {
        let scratch = try Scratch()
        try scratch.sh("mkdir d; echo 1 >'d/\(one)'; echo 2 >'d/\(other)'")
        try await Volume.with(.formatted()) { volume in
            for replacing in [false, true] {
                try await HostFolder(scratch.path).copy("d", to: "d", in: volume, replacing: replacing)
                #expect(try await [volume.text("d/\(one)"), volume.text("d/\(other)")] == ["1\n", "2\n"])
            }
        }
    }

    @Test(.enabled(if: access("/dev/fuse", R_OK | W_OK) == 0))
    func `get never makes one file of two on a host that ignores case`() throws {
        let scratch = try Scratch()
        defer { _ = try? scratch.run("fusermount3 -uz m") }
        let said = try scratch.sh(
            """
            mkdir -p m in/a in/b; echo 1 >in/a/x; echo 2 >in/b/X; swiftfat format card --from in >/dev/null
            swiftfat format image -s 4M >/dev/null; swiftfat mount image m; mkdir m/new m/old; echo old >m/old/X
            for to in new old; do swiftfat get card a/x b/X m/$to --replace 2>/dev/null || echo refused; cat m/$to/x; done
            swiftfat unmount m >/dev/null
            """)
        #expect(said == "refused\n1\nrefused\n1")
    }

    @Test(.enabled(if: access("/dev/fuse", R_OK | W_OK) == 0))
    func `A mounted volume is held to the same comparison`() async throws {
        let scratch = try Scratch()
        defer { _ = try? scratch.run("fusermount3 -uz m") }
        try scratch.sh(
            """
            mkdir m twice alias; swiftfat format image -s 4M; swiftfat mount image m
            touch twice/a twice/A alias/LONGFI~1.TXT; echo old | tee m/a >'m/Long file name.txt'
            """)
        let host = try await HostFolder(scratch.path)
        for (source, target) in [("twice", "m"), ("twice", "m/new"), ("alias", "m")] {
            #expect(await code { try await host.copy(source, to: target, in: host, replacing: true) } == EEXIST)
        }
        #expect(try scratch.sh("cat m/*; swiftfat unmount m >/dev/null") == "old\nold")
    }
}
