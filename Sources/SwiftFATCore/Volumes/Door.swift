import CFATLinux
import FATDisk
import FATEngine
import FATLink
import FATSupport
import Glibc

/// The way to a medium: a claim that has yet to be taken, and what lies behind it. Every call may block.
struct Door: Sendable {
    /// Finds the bytes that are wanted on a whole device.
    typealias Locator = @Sendable (any BlockDevice, _ partition: Int?) throws(VolumeError) -> Range<Int>
    private typealias Connector = @Sendable () throws(VolumeError) -> any BlockDevice

    static let fatVolume: Locator = { device, partition throws(VolumeError) in
        try VolumeLocation(on: device, partition: partition).range
    }

    let claim: Claim
    private let connect: Connector
    private let locate: @Sendable (any BlockDevice) throws(VolumeError) -> Range<Int>
    private var anchor: LockAnchor?

    init(to medium: Medium, mode: DeviceFile.Mode, finding locator: @escaping Locator = fatVolume) throws(VolumeError) {
        let route = try medium.route()
        if case .path(let path) = route, LinkPort.path(in: path) == nil {
            // A file can be read before it is claimed, so each of its partitions has a claim of its own.
            let whole = try DeviceFile(path: path, mode: mode)
            let (file, range) = try whole.narrowed(to: locator(whole.device, medium.partition), mode: mode)
            claim = Claim(on: file, range: range, isExclusive: !file.device.isReadOnly)
            connect = { file.device }
            locate = { _ in range }
            return
        }
        locate = { device throws(VolumeError) in try locator(device, medium.partition) }
        switch route {
        case .path(let source):
            let port = try LinkPort(path: LinkPort.path(in: source) ?? source)
            claim = port.claim
            connect = { () throws(VolumeError) in try port.connect(isReadOnly: mode == .readOnly) }
        case .driver(let driver, let accessory):
            connect = { () throws(VolumeError) in try driver(accessory) }
            (claim, anchor) = try Self.claim(onNode: accessory.node)
        case .device(let device):
            connect = { device }
            (claim, anchor) = try LockAnchor.claim(on: "\(ObjectIdentifier(device))")
        }
    }

    /// Takes the claim or says who has it, and goes in.
    func open() throws(VolumeError) -> ClaimedDevice {
        try claim.acquire()
        return try enter()
    }

    /// For the holder of the claim, which is released if this fails.
    func enter() throws(VolumeError) -> ClaimedDevice {
        do throws(VolumeError) {
            let whole = try connect()
            guard [512, 1024, 2048, 4096].contains(whole.sectorSize), whole.size >= 0 else {
                throw VolumeError(EINVAL, "it claims \(whole.size) bytes in sectors of \(whole.sectorSize)")
            }
            return ClaimedDevice(try locate(whole), of: whole, behind: self)
        } catch {
            claim.release()
            throw error
        }
    }

    /// A vendor's driver has the whole accessory, and other programs must see that if they can.
    private static func claim(onNode node: String) throws(VolumeError) -> (Claim, LockAnchor?) {
        guard let status = SystemFiles.status(of: node) else { return try LockAnchor.claim(on: node) }
        guard status.isBlockDevice || status.isRegularFile else { return (try LinkPort(path: node).claim, nil) }
        let file = try DeviceFile(path: node, mode: .readWriteIfAllowed)
        return (Claim(on: file, range: 0..<file.device.size, isExclusive: !file.device.isReadOnly), nil)
    }
}

extension Medium {
    enum Route {
        case path(String)
        case driver(Registry.AccessoryDriver, Accessory)
        case device(any BlockDevice)
    }

    func route() throws(VolumeError) -> Route {
        switch kind {
        case .path(let path): return .path(path)
        case .device(let device): return .device(device)
        case .accessory(let accessory):
            if let driver = Registry.driver(for: accessory.protocol) { return .driver(driver, accessory) }
            if accessory.protocol == .link { return .path(LinkPort.prefix + accessory.node) }
            guard [.usb, .mmc].contains(accessory.protocol) else {
                throw VolumeError(
                    EPROTONOSUPPORT, "there is no driver for the protocol \(accessory.protocol.rawValue.printable)",
                    remedy: "Add one with Registry.registerDriver.")
            }
            return .path(accessory.node)
        }
    }

    /// Runs blocking work on the medium, which may wait for its holder, and names the medium in any error.
    func perform<Value: Sendable>(
        _ work: @escaping @Sendable () throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await blocking(in: .waiters) { () throws(VolumeError) in try concerning(name, work) }
    }
}

/// A file in memory that bears the locks for something that has no file, for as long as anybody has a door to that.
private final class LockAnchor: Sendable {
    private struct Reference {
        weak var anchor: LockAnchor?
    }

    private static let all = Locked<[String: Reference]>([:])

    private let file: Descriptor

    private init() throws(VolumeError) {
        let number = linux_memory_file("swiftfat claim")
        guard number >= 0 else { throw .system("cannot make a lock") }
        file = Descriptor(owning: number)
    }

    static func claim(on name: String) throws(VolumeError) -> (Claim, LockAnchor?) {
        let anchor = try all.withLock { all throws(VolumeError) in
            all = all.filter { $0.value.anchor != nil }
            let anchor = if let known = all[name]?.anchor { known } else { try LockAnchor() }
            all[name] = Reference(anchor: anchor)
            return anchor
        }
        // Locks belong to an opening of the file, so each claim needs its own.
        let opening = try Descriptor(path: "/proc/self/fd/\(anchor.file.number)", flags: O_RDWR)
        return (Claim(on: name, lockFile: opening, isForMount: false), anchor)
    }
}
