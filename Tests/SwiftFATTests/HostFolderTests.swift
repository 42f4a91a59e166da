import Glibc
import SwiftFAT
import TestSupport
import Testing

@Suite struct HostFolderTests {
    @Test(.enabled(if: access("/dev/fuse", R_OK | W_OK) == 0))
    func `Nothing meant for one card is written to the next at the same place`() async throws {
        let scratch = try Scratch()
        defer { _ = try? scratch.run("fusermount3 -uz m") }
        try scratch.sh("mkdir m; swiftfat format one -s 4M; cp one two; swiftfat mount one m")
        let folder = try await HostFolder(scratch["m"])
        try await folder.write([1], to: "first")
        try scratch.sh("swiftfat unmount m; swiftfat mount two m")
        let error = await #expect(throws: VolumeError.self) { try await folder.write([2], to: "second") }
        #expect(error?.errno == ENODEV)
        #expect(try scratch.sh("ls -A m") == "")
    }

    @Test func `A private file stays private when it is replaced`() async throws {
        let scratch = try Scratch()
        try scratch.sh("echo old >secret; chmod 600 secret")
        try await HostFolder(scratch.path).write([1], to: "secret")
        #expect(try scratch.sh("stat -c %a secret") == "600")
    }

    @Test func `Two files whose names differ only in case never replace one file`() async throws {
        let scratch = try Scratch()
        try scratch.sh("mkdir d; echo 1 >d/a.txt; echo 2 >d/A.TXT; cp -r d e")
        let host = try await HostFolder(scratch.path)
        try await host.copy("d", to: "e", in: host, replacing: true)

        let medium = Medium.memory(size: 4 << 20)
        try await Volume.format(medium)
        try await Volume.with(medium) { volume in
            try await volume.createFolder("d")
            try await volume.write([7], to: "d/a.txt")
            let error = await #expect(throws: VolumeError.self) {
                try await host.copy("d", to: "d", in: volume, replacing: true)
            }
            #expect(error?.errno == EEXIST)
            #expect(try await volume.read("d/a.txt") == [7])
        }
    }
}
