import Foundation
import Testing

/// Holds the sources to the table of modules in docs/architecture.md.
///
/// The compiler cannot: it lets a module import whatever its dependencies depend on, and all of the system.
struct ImportTests {
    private static let system: Set = ["Glibc", "FoundationEssentials", "CFATLinux"]

    /// What each module may import, besides `Synchronization`, which is part of the language.
    private static let allowed: [String: Set<String>] = [
        "FATMain": ["FATCLI"],
        "FATCLI": system.union([
            "FATAutomount", "FATMount", "FATConfinement", "SwiftFATCore", "FATUdev", "FATLink", "FATSupport",
        ]),
        "FATAutomount": system.union([
            "FATMount", "FATConfinement", "SwiftFATCore", "FATUdev", "FATLink", "FATDisk", "FATSupport",
        ]),
        "FATMount": system.union([
            "FATConfinement", "SwiftFATCore", "FATUpkeep", "FATEngine", "FATFormat", "FATDisk", "FATSupport",
            "CFATFuse",
        ]),
        "FATConfinement": system.union(["SwiftFATCore", "FATLink", "FATFormat", "FATDisk", "FATSupport"]),
        "SwiftFAT": ["SwiftFATCore", "FATUdev", "FATSupport"],
        "SwiftFATCore": system.union(["FATLink", "FATUpkeep", "FATEngine", "FATFormat", "FATDisk", "FATSupport"]),
        "FATUdev": system.union(["FATDisk", "FATSupport", "CFATUdev"]),
        "FATLink": system.union(["FATDisk", "FATSupport"]),
        "FATUpkeep": ["FATEngine", "FATFormat", "FATDisk", "FATSupport"],
        "FATEngine": ["FATFormat", "FATDisk", "FATSupport"],
        "FATFormat": ["FATSupport"],
        "FATDisk": system.union(["FATSupport"]),
        "FATSupport": system,
        "CFATFuse": [], "CFATUdev": [], "CFATLinux": [],
    ]

    private static let sources = URL(filePath: #filePath + "/../../../Sources").standardized.path

    private static func imports(in text: String) -> [String] {
        text.split(separator: "\n").filter { $0.contains("import ") }.compactMap { line in
            let declaration = #/\s*(?:@\w+(?:\(.*?\))?\s+)*(?:[a-z]+\s+)?import\s+(?:[a-z]+\s+)?(\w+)/#
            return line.prefixMatch(of: declaration).map { String($0.1) }
        }
    }

    @Test(arguments: try FileManager.default.contentsOfDirectory(atPath: sources))
    func `A module imports only what its row allows`(module: String) throws {
        let allowed = try #require(Self.allowed[module], "\(module) has no row").union(["Synchronization"])
        let folder = "\(Self.sources)/\(module)"
        for file in try FileManager.default.subpathsOfDirectory(atPath: folder) where file.hasSuffix(".swift") {
            let imported = Self.imports(in: try String(contentsOfFile: "\(folder)/\(file)", encoding: .utf8))
            let forbidden = imported.filter { !allowed.contains($0) }
            #expect(forbidden == [], "\(module)/\(file)")
        }
    }

    @Test func `An import is seen however it is written`() {
        let text = """
            import A
            @_exported import struct B.Thing
                @_spi(Hidden) package import C
            // import D
            """
        #expect(Self.imports(in: text) == ["A", "B", "C"])
    }
}
