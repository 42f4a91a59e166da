import FATSupport
import Glibc

/// A file of the bytes that crossed a link, damage included.
///
/// Each record is the sender's four-letter tag, a 32-bit length, a 64-bit Unix time in microseconds, and the bytes.
package struct LinkCapture: Sendable {
    package enum Sender: String, CaseIterable {
        case host = "HOST"
        case accessory = "ACCY"
    }

    private static let headerSize = 16

    private let file: Descriptor

    /// Where the user wants a host's traffic recorded.
    package static var requestedPath: String? { SystemFiles.variable("SWIFTFAT_CAPTURE") }

    /// Appends to `path`. A new file is private, because it will hold the contents of the volume's files.
    package init(path: String) throws(VolumeError) {
        file = try Descriptor(path: path, flags: O_WRONLY | O_CREAT | O_APPEND, mode: 0o600)
    }

    /// A capture that fails must not fail the link, so errors are ignored.
    func record(_ bytes: ArraySlice<UInt8>, from sender: Sender) {
        let time = Timestamp.now
        var record = Array(sender.rawValue.utf8) + [UInt8](zeros: Self.headerSize - 4)
        record += bytes
        record[at: 4, as: UInt32.self] = UInt32(bytes.count)
        record[at: 8, as: Int.self] = time.seconds * 1_000_000 + time.nanoseconds / 1000
        write(file.number, record, record.count)
    }

    /// Gives one line for each frame in the capture at `path`, and for each stretch of damage.
    package static func decode(path: String, emit: (String) throws(VolumeError) -> Void) throws(VolumeError) {
        let file = try Descriptor(path: path, flags: O_RDONLY)
        func read(_ count: Int) throws(VolumeError) -> [UInt8] {
            guard let bytes = file.nextBytes(upTo: count) else { throw .system("cannot read the capture") }
            return bytes
        }
        var transcript = Transcript()
        var offset = 0
        while case let header = try read(headerSize), !header.isEmpty {
            guard header.count == headerSize,
                let sender = Sender(rawValue: String(decoding: header[..<4], as: UTF8.self)),
                case let count = Int(header[at: 4, as: UInt32.self]), count <= mebibyte
            else {
                throw VolumeError(
                    EINVAL, "\(path.printable) has no captured traffic at byte \(offset)",
                    remedy: "SWIFTFAT_CAPTURE or `swiftfat serve --capture` makes a capture.")
            }
            let bytes = try read(count)
            for line in transcript.add(bytes, from: sender, at: header[at: 8, as: Int.self]) { try emit(line) }
            offset += headerSize + count
        }
        for line in Sender.allCases.flatMap({ transcript.finish($0) }) { try emit(line) }
    }
}
