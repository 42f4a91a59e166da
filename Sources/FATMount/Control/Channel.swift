import FATEngine
import FATSupport
import FoundationEssentials
import Glibc

/// One end of a connection between a driver and a command. Each message is a line of JSON.
///
/// Anyone may connect to a ``ControlAddress``, or make one, so each end checks who the other is.
final class Channel: @unchecked Sendable {
    private static let longestMessage = 8 * mebibyte
    private static let pulseMilliseconds: Int32 = 500

    let socket: Descriptor
    /// Nil at the driver's end.
    private let address: ControlAddress?
    private var pending: [UInt8] = []

    init(_ socket: Descriptor, to address: ControlAddress? = nil) { (self.socket, self.address) = (socket, address) }

    /// Whether the other end has gone, or has sent something that it should not have.
    var isAbandoned: Bool { socket.isReady() }

    /// False if the other end has gone.
    func send(_ message: some Encodable) -> Bool {
        guard let data = try? JSONEncoder().encode(message) else { return false }
        let line = Array(data) + [UInt8(ascii: "\n")]
        return retryingInterrupts { Glibc.send(socket.number, line, line.count, Int32(MSG_NOSIGNAL)) } == line.count
    }

    /// Nil at the end of the connection, or if the message is not one of these.
    func receive<Message: Decodable>(_ type: Message.Type) -> Message? {
        var chunk = [UInt8](zeros: 4096)
        var searched = 0
        while pending.count < Self.longestMessage {
            if let end = pending[searched...].firstIndex(of: UInt8(ascii: "\n")) {
                defer { pending.removeFirst(end + 1) }
                return try? JSONDecoder().decode(type, from: Data(pending[..<end]))
            }
            searched = pending.count
            guard awaitDriver() else { break }
            let count = retryingInterrupts { read(socket.number, &chunk, 4096) }
            guard count > 0 else { break }
            pending += chunk[..<count]
        }
        return nil
    }

    /// False if the driver has died without hanging up.
    private func awaitDriver() -> Bool {
        guard let address else { return true }
        while !socket.isReady(withinMilliseconds: Self.pulseMilliseconds) {
            if address.isDeserted { return false }
        }
        return true
    }
}

/// What a command asks of a driver.
enum Query: String, Codable {
    /// A ``Report`` now and several times a second, up to the final one.
    case reports
    /// A ``TraceMessage`` for each operation.
    case trace
    /// The mount's ``MountTerms``.
    case terms
    /// Whether the volume is still there and has not failed, as one `Bool`.
    case presence
}

/// How a driver is doing.
package struct Report: Codable, Sendable {
    package let activity: VolumeActivity
    /// The volume has been closed. Nothing follows.
    package let isFinal: Bool
    /// In the final report, why not everything reached the device.
    let loss: String?
    /// Nil unless the device has failed.
    package let lostFiles: LostFiles?

    /// Throws if a change has been lost, whether or not the volume is closed yet.
    package func requireNoLoss() throws(VolumeError) {
        if let loss { throw VolumeError(EIO, loss) }
        if let failure = activity.failure { throw VolumeError(EIO, failure).asLoss }
    }
}

/// The files whose latest changes did not reach the device.
package struct LostFiles: Codable, Sendable {
    /// JSON may spend six bytes on one, and the list must still fit in a message.
    private static let byteLimit = mebibyte

    private let paths: [String]
    private let count: Int

    init?(of volume: LiveVolume) {
        let all = volume.lostFiles
        guard !all.isEmpty else { return nil }
        var room = Self.byteLimit
        paths = all.prefix {
            room -= $0.utf8.count
            return room >= 0
        }
        count = all.count
    }

    /// A line for each file, up to `limit`, and then one for the rest.
    package func lines(under folder: String, limit: Int = .max) -> [String] {
        let named = paths.prefix(limit).map { "not written: " + (folder + $0).printable }
        return named + (count > named.count ? ["not written: \(count - named.count) more"] : [])
    }
}

package enum TraceMessage: Codable, Sendable {
    case record(TraceRecord)
    /// The listener was too slow for this many.
    case missed(Int)
}
