import Foundation
import SwiftFAT
import TestSupport
import Testing

struct UntrustedNumberTests {
    /// A folder of two files, which claim any size and hold nothing.
    private struct Boaster: FileSystem, OpenFile {
        let claim: Int

        func info(at path: String) -> FileInfo { FileInfo(name: "", kind: .folder, size: 0, modified: .now) }
        func list(_ path: String) -> [FileInfo] {
            ["a", "b"].map { FileInfo(name: $0, kind: .file, size: claim, modified: .now) }
        }
        func open(_ path: String, for mode: OpenMode) -> any OpenFile { self }
        func createFolder(_ path: String) {}
        func remove(_ path: String) {}
        func move(_ path: String, to newPath: String, replacing: Bool) {}
        func update(_ path: String, attributes: FileAttributes?, modified: Timestamp?) {}
        func sync(_ path: String) {}

        func size() -> Int { claim }
        func read(_ range: Range<Int>) -> [UInt8] { [] }
        func write(_ bytes: [UInt8], at offset: Int) {}
        func resize(to size: Int) {}
        func sync() {}
        func close() {}
    }

    @Test func `Sizes that have no sum fail a copy before it starts`() async throws {
        let volume = try await Volume.open(.formatted(as: .exfat))
        #expect(await code { try await Boaster(claim: .max).copy("/", to: "all", in: volume) } == EOVERFLOW)
        #expect(try await volume.names() == [])
    }

    @Test func `A negative size is an error`() async throws {
        #expect(await code { try await Boaster(claim: -1).read("a") } == EOVERFLOW)
        #expect(await code { try await FileReader("a", in: Boaster(claim: -1)) } == EOVERFLOW)
    }

    @Test(arguments: [-1_000_000_000, -1, 1_000_000_000, Int.max])
    func `A timestamp with nanoseconds outside a second is not decoded`(nanoseconds: Int) throws {
        func decode(_ nanoseconds: Int) throws -> Timestamp {
            try JSONDecoder().decode(Timestamp.self, from: Data(#"{"seconds":5,"nanoseconds":\#(nanoseconds)}"#.utf8))
        }
        #expect(throws: DecodingError.self) { try decode(nanoseconds) }
        #expect(try decode(999_999_999) == Timestamp(seconds: 5, nanoseconds: 999_999_999))
    }

    @Test func `A file that is larger than memory is not read whole`() async throws {
        let scratch = try Scratch()
        try scratch.sh("truncate -s 8T sparse")
        #expect(await code { try await HostFolder(scratch.path).read("sparse") } == ENOMEM)
        withExtendedLifetime(scratch) {}
    }
}
