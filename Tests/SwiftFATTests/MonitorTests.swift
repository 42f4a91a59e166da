import Glibc
import SwiftFAT
import TestSupport
import Testing

@Suite(.mustEnd)
struct MonitorTests {
    private func summary(_ changes: DirectoryChanges?) -> String {
        guard let changes else { return "end" }
        let marked = [("+", changes.inserted), ("-", changes.deleted), ("~", changes.modified), ("", changes.snapshot)]
        return marked.flatMap { mark, items in items.map { mark + $0.name } }.joined(separator: " ")
    }

    @Test(arguments: Place.allCases)
    func `Insertions, deletions and writes are reported, also those made while it was stopped`(place: Place)
        async throws
    {
        try await place.with { files in
            try await files.createFolder("watched")
            try await files.put("1", "watched/old")
            let monitor = try await DirectoryMonitor("watched", in: files)
            let changes = monitor.makeAsyncIterator()
            #expect(await monitor.snapshot.map(\.name) == ["old"])
            try await files.put("1", "watched/b")
            try await files.put("1", "watched/a")
            try await files.put("1", "elsewhere")
            #expect(summary(try await changes.next()) == "+a +b a b old")

            await monitor.stop()
            let held = Task { try await monitor.makeAsyncIterator().next() }
            // The same size and the same time: only the hint can tell.
            let before = try await files.info(at: "watched/a")
            let file = try await files.open("watched/a", for: .updating)
            try await file.write([50], at: 0)
            try await file.close()
            try await files.update("watched/a", attributes: nil, modified: before.modified)
            try await files.remove("watched/old")
            try await Task.sleep(for: .milliseconds(250))
            try await files.move("watched/b", to: "watched/c", replacing: false)
            await monitor.start()
            #expect(summary(try await held.value) == "+c -b -old ~a a c")

            try await files.removeTree("watched")
            #expect(summary(try await changes.next()) == "end")
        }
    }

    @Test func `It ends when its volume is closed or its reader is cancelled`() async throws {
        let volume = try await Volume.open(.formatted())
        let monitor = try await DirectoryMonitor("/", in: volume)
        let cancelled = Task { try await monitor.makeAsyncIterator().next() }
        cancelled.cancel()
        #expect(try await cancelled.value == nil)

        try await volume.put("1", "file")
        #expect(summary(try await monitor.makeAsyncIterator().next()) == "+file file")
        await monitor.stop()
        let reader = Task { try await monitor.makeAsyncIterator().next() }
        try await volume.close()
        #expect(try await reader.value == nil)
    }
}
