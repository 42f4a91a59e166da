import FATSupport
import FATUpkeep
import Glibc

typealias Entry = Manifest.Entry

/// Where a copy's files come from. Each kind has its own way to list them in a ``Manifest``, and then gives their bytes.
protocol Source {
    /// What the listing had to leave out.
    var problems: [CopyProblem] { get }
    /// Hands `consume` a file's bytes in order, and throws unless they were the whole of the file as it was listed.
    func read(_ file: Entry, _ style: ReadingStyle, into consume: Filling.Consumer) throws(VolumeError)
    /// Whether these are one file that was named twice.
    func isOne(_ file: Entry, _ other: Entry) -> Bool
    /// Called before files are read `afresh`, to drop what it has cached of them all.
    func forgetData() throws(VolumeError)
    /// Whether it can go on `pastBadSectors` from where a `hasty` read has stopped.
    var canResume: Bool { get }
    /// Searches for what the incomplete folders held, and says which of those each find belongs in.
    func findLostFolders(meter: Meter) throws(VolumeError) -> [(home: Manifest, entries: [Entry])]
}

extension Source {
    func readFileOrLink(_ file: Entry, _ style: ReadingStyle, into consume: Filling.Consumer) throws(VolumeError) {
        guard let stored = file.link?.stored else { return try read(file, style, into: consume) }
        try stored.span.withUnsafeBytes { bytes throws(VolumeError) in try consume(bytes, 0) }
    }

    var problems: [CopyProblem] { [] }
    var canResume: Bool { false }
    func forgetData() {}
    func findLostFolders(meter: Meter) -> [(home: Manifest, entries: [Entry])] { [] }
    func isOne(_ file: Entry, _ other: Entry) -> Bool { file.sourcePath.utf8.elementsEqual(other.sourcePath.utf8) }
}

/// What a source may do beyond plain reading, if it can.
enum ReadingStyle {
    /// Small enough to stay in the processor's cache between the read and the copy.
    static let pieceSize = 256 * kibibyte

    case plain
    /// Go past this machine's cache.
    case afresh
    /// Give up at the first error, without looking for just where it is.
    case hasty
    /// Give zeros for bad sectors, and throw only at the end.
    case pastBadSectors(from: Int)
    /// Put bytes at their place in an image by itself, and tell of that with an empty piece at their end.
    case straight(to: ImagePlace)

    var salvages: Bool {
        switch self {
        case .hasty, .pastBadSectors: true
        default: false
        }
    }

    var start: Int { if case .pastBadSectors(let start) = self { start } else { 0 } }
}

/// One file of unknown size, from a pipe or the like.
struct StreamSource: Source {
    let stream: Stream

    func read(_ file: Entry, _ style: ReadingStyle, into consume: Filling.Consumer) throws(VolumeError) {
        let buffer = AlignedBuffer(count: ReadingStyle.pieceSize)
        defer { withExtendedLifetime(buffer) {} }
        for offset in stride(from: 0, to: .max, by: buffer.bytes.count) {
            let count = try stream.read(into: buffer.bytes)
            try consume(UnsafeRawBufferPointer(buffer.bytes.part(from: 0, count: count)), offset)
            guard count == buffer.bytes.count else { return }
        }
    }
}

extension VolumeError {
    static let noFile = Self(EPERM, "only files and folders can be copied")
    static let changed = Self(ESTALE, "it has changed since the copy began", remedy: "Copy it again.")
}
