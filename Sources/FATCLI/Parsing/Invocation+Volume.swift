import FATConfinement
import FATSupport
import SwiftFATCore

extension Option {
    static let codePage = Self(
        name: "codepage", value: ("N", .number), help: "The character set of FAT labels and short names (default: 437)")
    static let storesLinks = Self(name: "mfsymlinks", help: "Keep symbolic links, stored as macOS and Samba do")
    static let mapsNames = Self(name: "mapposix", help: "Allow in names what FAT forbids, stored as macOS and Samba do")
    static let board = Self(
        name: "board", value: ("KIND", .choice(Volume.Options.boards)), help: "For a board that poses as a stick")
    static let verify = Self(
        name: "verify", help: "Read each file and its copy again, past the caches, and compare them")
    static let exclude = Self(
        name: "exclude", value: ("PATTERN", .text), help: "Leave out what matches, such as .git or '*.tmp'",
        isRepeatable: true)
    static let map = Self(
        name: "map", value: ("MAPFILE", .file),
        help: "Take what this map of GNU ddrescue does not mark as done for unreadable")
    /// For fingers that are used to cp.
    static let alwaysRecursive = Self(
        name: "recursive", letter: "r", help: "Changes nothing, as folders are always copied")
    /// Where the volume is, and how its files are stored.
    static let forFiles: [Self] = [.partition, .offset, .codePage, .storesLinks, .mapsNames]
}

extension Invocation {
    /// What SOURCE describes, with `--partition` or `--offset`.
    var medium: Medium {
        let medium = medium(at: self[.source])
        return value(of: .map).map(medium.rescued) ?? medium
    }

    func medium(at path: String) -> Medium {
        var medium: Medium = offset.map { .path(path, offset: $0) } ?? .path(path, partition: partition)
        medium.log = Terminal.report
        return medium
    }

    /// The medium that `argument` names, and what goes with that on any command line.
    func reach(_ use: Reach.Use, of argument: Argument = .source) -> Reach {
        var reach = Reach()
        (reach.media, reach.inputs) = ([(self[argument], use)], values(of: .map))
        (reach.codePage, reach.followsLinks) = (volumeOptions.codePage, !has(.storesLinks))
        reach.streams = streams
        return reach
    }

    var volumeOptions: Volume.Options {
        var options = Volume.Options(log: Terminal.report)
        options.codePage = number(of: .codePage) ?? options.codePage
        (options.storesLinks, options.mapsNames) = (has(.storesLinks), has(.mapsNames))
        options.board = value(of: .board)
        return options
    }

    /// Opens SOURCE for the length of `body`.
    func withVolume<Value>(writing: Bool, _ body: (Volume) async throws(VolumeError) -> Value) async throws(VolumeError)
        -> Value
    {
        var options = volumeOptions
        (options.isReadOnly, options.requiresWriteAccess, options.fixedTime) = (!writing, writing, try .sourceDate())
        options.cacheSize = 16 * mebibyte
        // Once the volume is open, the engine's log would only repeat the command's own errors.
        let isOpen = Locked(false)
        options.log = { line in if !isOpen.withLock({ $0 }) { Terminal.report(line) } }
        let volume = try await Volume.open(medium, options: options)
        isOpen.withLock { $0 = true }
        return try await running({ () throws(VolumeError) in try await body(volume) }, then: volume.close)
    }
}

extension Volume {
    /// The paths that these stand for, with their wildcards expanded.
    func paths(matching patterns: [String]) async throws(VolumeError) -> [String] {
        var paths: [String] = []
        for pattern in patterns { paths += try await self.paths(matching: pattern) }
        return paths
    }
}
