import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// A card as a driver fills it: folders that grow among their files, and one file that lies around others.
struct CameraCard {
    let device: any BlockDevice
    let layout: Layout
    let contents: [String: [UInt8]?]

    private static let originals = Result {
        try Dictionary(uniqueKeysWithValues: VolumeFormat.allCases.map { ($0, try Self(filling: $0)) })
    }

    init(_ format: VolumeFormat) throws {
        let original = try #require(try Self.originals.get()[format])
        (device, layout, contents) = (MemoryDevice(over: original.device), original.layout, original.contents)
    }

    private init(filling format: VolumeFormat) throws {
        let specimen = try Specimen(format)
        let volume = try LiveVolume(device: specimen.device)
        var random = SeededRandom(seed: 7)
        func folder(_ name: String, in parent: NodeID) throws -> NodeID {
            try volume.create(FileName(name), in: parent, attributes: .folder).status.id
        }
        func append(_ count: Int, to file: NodeID) throws {
            try volume.open(file, forWriting: true)
            let size = try volume.status(of: file).size
            _ = try random.bytes(count).withUnsafeBytes { try volume.file(file).write($0, at: size) }
            try volume.file(file).close()
            try volume.sync()
        }
        func save(_ name: String, in parent: NodeID) throws {
            try append(1 + random.below(3000), to: volume.create(FileName(name), in: parent).status.id)
        }
        try save("FIRST.BIN", in: .root)
        let pictures = try folder("DCIM", in: .root)
        for album in ["100CANON", "101CANON"] {
            let inner = try folder(album, in: pictures)
            for number in 0..<18 { try save("Picture \(number) of \(album).jpg", in: inner) }
            try save("RAW.BIN", in: folder("Late", in: inner))
        }
        let log = try volume.create(FileName("LOG.BIN"), in: .root).status.id
        try append(1024, to: log)
        try save("BETWEEN.BIN", in: folder("MISC", in: .root))
        try append(1500, to: log)
        try volume.close()
        (device, layout, contents) = (specimen.device, specimen.layout, try specimen.device.contents())
    }

    func fill(_ range: Range<Int>, with bytes: (Int) -> [UInt8] = { [UInt8](zeros: $0) }) throws {
        try device.write(bytes(range.count), at: range.lowerBound)
    }

    var rootSector: Range<Int> {
        get throws { try Range(start: Specimen(on: device).folder("").offset(of: 0), count: 512) }
    }

    /// The files below the root's folders that a repair has not brought back by name, in whatever folder.
    func missingByName() throws -> [String] {
        let found = try device.contents()
        return contents.filter { path, content in
            content != nil && path.count { $0 == "/" } > 1
                && !found.contains { $0.value == content && $0.key.hasSuffix(path[path.lastIndex(of: "/")!...]) }
        }.map(\.key)
    }
}
