import Glibc
import SwiftFAT
import Synchronization
import TestSupport
import Testing

struct DraftTests {
    /// Linux gives no process this id.
    private static let nobody = 5_000_000
    private static func name(process: Int) -> String { ".swiftfat-\(process)-0123456789ABCDEF-0123456789ABCDEF.part" }

    @Test func `A host folder loses only the drafts of programs that are known to have ended`() async throws {
        let (scratch, source) = (try Scratch(), try await Volume.open(.formatted()))
        try await source.put("x", "file")
        let host = try await HostFolder(scratch.path)
        let seen = Mutex("")
        try await source.copy("file", to: "file", in: host) { _ in
            seen.withLock { $0 = (try? scratch.sh("echo .swiftfat-*")) ?? "" }
        }
        let live = seen.withLock { $0 }
        let dead = live.replacing("-\(getpid())-", with: "-\(Self.nobody)-")
        let kept = [live, Self.name(process: Self.nobody), ".swiftfat-notes.part"]
        for name in kept + [dead] { try await host.open(name, for: .creating).close() }
        _ = try await DataStore(named: "/", in: host)
        #expect(try await host.names() == (kept + ["file"]).sorted())
    }

    @Test func `A volume loses every draft from before it was opened, and none from since`() async throws {
        let medium = try await Medium.formatted()
        let (before, since) = (Self.name(process: 1), Self.name(process: Self.nobody))
        try await Volume.with(medium) { try await $0.open(before, for: .creating).close() }
        try await Volume.with(medium) { volume in
            try await volume.open(since, for: .creating).close()
            #expect(try await DirectoryMonitor("/", in: volume).snapshot == [])
            _ = try await DataStore(named: "/", in: volume)
            #expect(try await volume.names() == [since])
        }
    }
}
