import FATSupport
import Glibc
import TestSupport
import Testing

@testable import FATAutomount

/// Only root can open a folder that has no permissions.
@Suite(.enabled(if: geteuid() == 0))
struct FolderTests {
    private let scratch: Scratch

    init() throws { scratch = try Scratch() }

    private func make(_ names: String...) throws -> MountFolder {
        try MountFolder.make(in: scratch["media"], names: names)
    }

    @Test func `A user's folder, file or link is neither taken nor swept away`() throws {
        try scratch.sh("mkdir -p media/{empty,full} elsewhere; touch media/{file,full/x}; chmod 1000 elsewhere")
        try scratch.sh("ln -s ../elsewhere media/link")
        #expect(try make("empty", "full", "file", "link", "free").path.hasSuffix("/media/free"))
        #expect(throws: VolumeError.self) { try make("empty") }
        MountFolder.sweep(scratch["media"])
        #expect(
            try scratch.sh("echo media/* media/full/* else*")
                == "media/empty media/file media/full media/link media/full/x elsewhere")
    }

    @Test func `A folder that a power cut left is used again`() throws {
        let path = try make("A", "B").path
        #expect(try make("A", "B").path == path)
    }

    @Test func `A folder that is about to be mounted on is neither taken nor swept away`() throws {
        let first = try make("A", "B")
        #expect(try make("A", "B").path.hasSuffix("/B"))
        MountFolder.sweep(scratch["media"])
        #expect(try scratch.sh("ls media") == "A")
        withExtendedLifetime(first) {}
    }

    @Test func `A folder of ours that has gained files is kept`() throws {
        try scratch.sh("echo mine >\(make("A").path)/file")
        #expect(try make("A", "B").path.hasSuffix("/B"))
        #expect(try scratch.sh("cat media/A/file") == "mine")
    }

    @Test func `Stopping unmounts only the automatic mount, and clearing up removes its folder`() throws {
        let folder = try make("A").path
        try scratch.sh("swiftfat format v.img --size 8M; mkdir mine; swiftfat mount v.img mine")
        defer { _ = try? scratch.run("for folder in mine media/A; do fusermount3 -uqz $folder || true; done") }
        let automount = Automount(device: scratch["v.img"], records: scratch["run"])
        let log = AutomountLog(device: "v.img", folder: scratch["run"])
        try log.record(AutomountRecord(folder: folder), medium: "7")
        automount.stop()
        try scratch.sh("swiftfat unmount mine; swiftfat mount v.img media/A; echo kept >media/A/file")

        MountFolder.sweep(scratch["media"])
        #expect(automount.mount?.mountPoint == folder)
        automount.stop()
        automount.cleanUp()
        #expect(try scratch.sh("ls media; ls run; mtype -i v.img ::file") == "v.img@7\nkept")
        #expect(log.latest?.record == AutomountRecord())
    }
}

struct RecordTests {
    @Test func `Only the latest record of a device is kept, under the name that the rules look for`() throws {
        let scratch = try Scratch()
        let log = AutomountLog(device: "sdb1", folder: scratch["run"])
        try AutomountLog(device: "sdb10", folder: scratch["run"]).record(AutomountRecord(), medium: "3")
        try log.record(AutomountRecord(folder: "/media/A"), medium: "3")
        try log.record(AutomountRecord(refusal: "why"), medium: "4")
        #expect(try scratch.sh("ls -A run") == "sdb10@3\nsdb1@4")
        #expect(log.latest?.medium == "4" && log.latest?.record == AutomountRecord(refusal: "why"))
    }

    @Test func `Without a count of media, a record is forgotten when it ends`() throws {
        let scratch = try Scratch()
        let log = AutomountLog(device: "sdb1", folder: scratch["run"])
        try log.record(AutomountRecord(folder: "/media/A"), medium: nil)
        #expect(log.latest?.medium == nil && log.latest?.record.folder == "/media/A")
        try log.record(AutomountRecord(), medium: nil)
        #expect(log.latest == nil)
    }
}
