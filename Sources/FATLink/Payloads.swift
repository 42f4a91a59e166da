import FATSupport
import Glibc

/// The payload of a read or a trim. A write has only the address, and then its data.
package struct SectorRange: Equatable {
    package static let addressSize = 8
    private static let size = 12

    package let first: UInt64
    package let count: UInt32

    package init(first: UInt64, count: UInt32) { (self.first, self.count) = (first, count) }

    init?(decoding payload: [UInt8]) {
        guard payload.count == Self.size else { return nil }
        self.init(first: payload[at: 0, as: UInt64.self], count: payload[at: Self.addressSize, as: UInt32.self])
    }

    package var bytes: [UInt8] {
        var bytes = [UInt8](zeros: Self.size)
        bytes[at: 0, as: UInt64.self] = first
        bytes[at: Self.addressSize, as: UInt32.self] = count
        return bytes
    }

    package var address: [UInt8] { Array(bytes[..<Self.addressSize]) }
}

/// The reply to identify: what the accessory is, and what it can take.
package struct LinkIdentity: Equatable, Sendable {
    private static let version: UInt8 = 1
    private static let fixedSize = 20

    package var size: Int
    package var sectorSize: Int
    package var isReadOnly = false
    /// The most bytes of data in one frame.
    package var transferSize = Frame.transferLimit
    /// How many requests may be in flight.
    package var window = 32
    /// The number of the session that the next request may open.
    package var offer: UInt32 = 0
    package var manufacturer = ""
    package var model = ""
    package var serialNumber = ""

    package init(size: Int, sectorSize: Int) { (self.size, self.sectorSize) = (size, sectorSize) }

    package init(decoding payload: [UInt8]) throws(VolumeError) {
        guard payload.count >= Self.fixedSize else { throw .nonsense("its identity is cut short") }
        guard payload[0] == Self.version else {
            throw VolumeError(
                EPROTONOSUPPORT, "the accessory speaks version \(payload[0]) of the link, not \(Self.version)",
                remedy: "Update swiftfat.")
        }
        isReadOnly = payload[1] & 1 != 0
        window = Int(payload[at: 2, as: UInt16.self])
        offer = payload[at: 4, as: UInt32.self]
        let sectorCount = payload[at: 8, as: UInt64.self]
        sectorSize = Int(payload[at: 16, as: UInt16.self])
        transferSize = Int(payload[at: 18, as: UInt16.self]) * sectorSize
        guard [512, 1024, 2048, 4096].contains(sectorSize) else { throw .nonsense("it has \(sectorSize)-byte sectors") }
        guard sectorCount < 1 << 48 else { throw .nonsense("it has \(sectorCount) sectors") }
        guard (1...Frame.transferLimit).contains(transferSize) else {
            throw .nonsense("it takes \(transferSize) bytes at a time")
        }
        guard window.nonzeroBitCount == 1, window <= 256 else { throw .nonsense("it has a window of \(window)") }
        size = Int(sectorCount) * sectorSize

        var rest = payload[Self.fixedSize...]
        func text() -> String {
            let count = Int(rest.popFirst() ?? 0)
            defer { rest = rest.dropFirst(count) }
            return String(decoding: rest.prefix(count), as: UTF8.self)
        }
        (manufacturer, model, serialNumber) = (text(), text(), text())
    }

    package var bytes: [UInt8] {
        var bytes = [UInt8](zeros: Self.fixedSize)
        bytes[0] = Self.version
        bytes[1] = isReadOnly ? 1 : 0
        bytes[at: 2, as: UInt16.self] = UInt16(window)
        bytes[at: 4, as: UInt32.self] = offer
        bytes[at: 8, as: UInt64.self] = UInt64(size / sectorSize)
        bytes[at: 16, as: UInt16.self] = UInt16(sectorSize)
        bytes[at: 18, as: UInt16.self] = UInt16(transferSize / sectorSize)
        for text in [manufacturer, model, serialNumber].map({ $0.utf8.prefix(64) }) {
            bytes += [UInt8(text.count)] + text
        }
        return bytes
    }
}

/// The state of an accessory's battery.
public struct Battery: Hashable, Sendable {
    /// How full it is, from 0 to 100.
    public let percent: Int
    /// Whether it is being charged.
    public let isCharging: Bool

    package init(percent: Int, isCharging: Bool) { (self.percent, self.isCharging) = (percent, isCharging) }

    /// Reads the reply to status. Nil if there is no battery.
    init?(decoding payload: [UInt8]) {
        guard payload.count >= 2, payload[0] <= 100 else { return nil }
        self.init(percent: Int(payload[0]), isCharging: payload[1] & 1 != 0)
    }

    static func bytes(of battery: Self?) -> [UInt8] {
        battery.map { [UInt8($0.percent), $0.isCharging ? 1 : 0] } ?? [0xFF, 0]
    }
}

extension VolumeError {
    static func nonsense(_ finding: String) -> Self {
        Self(EPROTO, "the accessory breaks the link's rules: \(finding)", remedy: "Update its firmware.")
    }
}

extension Frame.Status {
    var failure: VolumeError? {
        switch self {
        case .ok: nil
        case .noSession:
            VolumeError(
                ECONNRESET, "the accessory has restarted, changed its medium or served another host",
                remedy: "Open it again.")
        case .unsupported: VolumeError(EOPNOTSUPP, "the accessory does not have this command")
        case .readOnly: VolumeError(EROFS, "the accessory is write-protected")
        case .mediumError: VolumeError(EIO, "the accessory's medium failed")
        case .malformed, .outOfRange, .oversized: VolumeError(EIO, "the accessory refused a request as \(self)")
        }
    }
}
