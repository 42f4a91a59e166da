import FATDisk
import FATSupport
import Glibc

/// The medium of an accessory at the far end of a link.
package final class LinkDevice: BlockDevice {
    /// How long an accessory may go without finishing any request. A flush can keep a card busy for many seconds.
    package static let defaultTimeout = Duration.seconds(30)
    private static let greetingTimeout = Duration.seconds(5)
    private static let greetingAttempts = 20

    package let identity: LinkIdentity
    package let isReadOnly: Bool
    private let connection: LinkConnection

    /// Opens a session, which ends that of any earlier host.
    package init(on line: LinkLine, isReadOnly: Bool = false, timeout: Duration = defaultTimeout) throws(VolumeError) {
        connection = try LinkConnection(line)
        identity = try Self.openSession(on: connection, timeout: min(timeout, Self.greetingTimeout))
        connection.configure(session: identity.offer, width: identity.window, timeout: timeout)
        self.isReadOnly = isReadOnly || identity.isReadOnly
    }

    package var size: Int { identity.size }
    package var sectorSize: Int { identity.sectorSize }

    package func battery() throws(VolumeError) -> Battery? {
        Battery(decoding: try connection.perform([LinkRequest(.status)]))
    }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try buffer.withUnsafeMutableBytes { bytes throws(VolumeError) in
            try perform(Range(start: offset, count: bytes.count), inPiecesOf: identity.transferSize) { sectors, piece in
                let part = bytes.part(from: piece.lowerBound - offset, count: piece.count)
                return LinkRequest(.read, arguments: sectors.bytes, destination: part)
            }
        }
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        try requireWritable()
        try bytes.withUnsafeBytes { bytes throws(VolumeError) in
            try perform(Range(start: offset, count: bytes.count), inPiecesOf: identity.transferSize) { sectors, piece in
                let part = bytes.part(from: piece.lowerBound - offset, count: piece.count)
                return LinkRequest(.write, arguments: sectors.address, data: part)
            }
        }
    }

    /// A write returns only once it is acknowledged, so no flush can overtake the writes that it must cover.
    package func flush() throws(VolumeError) { try connection.perform([LinkRequest(.flush)]) }

    package func discard(_ range: Range<Int>) throws(VolumeError) {
        try requireWritable()
        try perform(range, inPiecesOf: gibibyte) { sectors, _ in LinkRequest(.trim, arguments: sectors.bytes) }
    }

    private func requireWritable() throws(VolumeError) {
        if isReadOnly { throw VolumeError(EROFS, "the accessory is open for reading only") }
    }

    private func perform(
        _ range: Range<Int>, inPiecesOf unit: Int, _ request: (SectorRange, Range<Int>) -> LinkRequest
    ) throws(VolumeError) {
        let requests = range.pieces(of: unit).map {
            request(SectorRange(first: UInt64($0.lowerBound / sectorSize), count: UInt32($0.count / sectorSize)), $0)
        }
        try connection.perform(requests)
    }

    /// Identify brings an offer, and any request takes it up. A repeat of the identify withdraws it; then ask again.
    private static func openSession(on connection: LinkConnection, timeout: Duration) throws(VolumeError)
        -> LinkIdentity
    {
        for _ in 0..<greetingAttempts {
            connection.configure(session: 0, width: 1, timeout: timeout)
            let identity = try LinkIdentity(decoding: connection.perform([LinkRequest(.identify)]))
            connection.configure(session: identity.offer, width: 1, timeout: timeout)
            do {
                try connection.perform([LinkRequest(.status)])
                return identity
            } catch {
                guard error.errno == Frame.Status.noSession.failure?.errno else { throw error }
            }
        }
        throw .nonsense("it refuses every session that it offers")
    }
}
