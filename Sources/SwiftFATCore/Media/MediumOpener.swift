import FATDisk
import FATFormat
import FATLink
import FATSupport
import FATUpkeep
import Glibc

/// The one way to a medium's bytes, in three steps that may each block. ``open(_:for:)`` takes them all.
///
/// 1. ``init(_:for:)`` resolves the medium and opens its node. It reads no byte.
/// 2. ``finding(_:growingTo:)`` chooses a part of it, and opens that partition's own node if there is one.
/// 3. ``open()`` claims that part. To wait for the ``claim`` instead, take it yourself and then ``enter()``.
package struct MediumOpener: Sendable {
    package enum Purpose: Equatable, Sendable {
        /// Reads a file without a claim, even while another writes.
        case inspect
        case read
        case write
        case format
        /// Also takes a volume that has lost its boot sector or its partition table.
        case check(repairing: Bool)
        /// Falls back to reading if the medium cannot be written, and so does a mount.
        case writeIfAllowed
        case mount(readOnly: Bool)

        fileprivate var isMount: Bool { if case .mount = self { true } else { false } }
        fileprivate var isCheck: Bool { if case .check = self { true } else { false } }
        fileprivate var mustWrite: Bool { self == .write || self == .check(repairing: true) }

        fileprivate var mode: DeviceFile.Mode {
            switch self {
            case .inspect, .read, .mount(readOnly: true), .check(repairing: false): .readOnly
            case .write, .format, .check(repairing: true): .readWrite
            case .writeIfAllowed, .mount(readOnly: false): .readWriteIfAllowed
            }
        }
    }

    typealias Locator = @Sendable (any BlockDevice) throws(VolumeError) -> VolumeLocation

    /// As the mount table shows it.
    private(set) var name: String
    private(set) var claim: Claim
    /// Nil for a link, and for a device of the program's own.
    private(set) var file: DeviceFile?
    /// Nil unless it is a link.
    private(set) var port: LinkPort?
    /// Known early only for a file. Anything else must be claimed whole before it can be read.
    private(set) var part: VolumeLocation?
    private let purpose: Purpose
    private let medium: Medium
    private var connect: @Sendable () throws(VolumeError) -> any BlockDevice
    private var locate: Locator = { VolumeLocation(range: 0..<$0.size) }

    /// Opens and claims the FAT or exFAT volume on a medium. Only this names the medium in its errors.
    package static func open(_ medium: Medium, for purpose: Purpose) throws(VolumeError) -> ClaimedDevice {
        try concerning(medium.name) { () throws(VolumeError) in try Self(medium, for: purpose).finding().open() }
    }

    package init(_ medium: Medium, for purpose: Purpose) throws(VolumeError) {
        (name, self.purpose, self.medium) = (medium.name, purpose, medium)
        switch try medium.route() {
        case .file(let path):
            let whole = try DeviceFile(path: path, mode: purpose.mode)
            claim = whole.claim(isForMount: purpose.isMount)
            (name, file) = (whole.path, whole)
            connect = { whole.device }
        case .link(let path):
            let port = try LinkPort(path: path, isForMount: purpose.isMount)
            (name, claim, self.port) = (port.name, port.claim, port)
            connect = { () throws(VolumeError) in try LinkDevice(on: port.dial(), isReadOnly: purpose.mode == .readOnly)
            }
        case .driver(let driver, let accessory):
            connect = { () throws(VolumeError) in try driver(accessory) }
            claim = try Self.claim(onNode: accessory.node)
        case .device(let device):
            connect = { device }
            claim = try Claim(withinProcess: "\(ObjectIdentifier(device))")
        }
    }

    /// Chooses the FAT or exFAT volume that the medium stands for.
    func finding() throws(VolumeError) -> Self {
        try finding { [medium, purpose] device throws(VolumeError) in
            try medium.locate(on: device, toCheck: purpose.isCheck)
        }
    }

    /// Each partition of a file has a claim of its own, which reaches to `size` if the part is going to grow.
    func finding(_ locator: @escaping Locator, growingTo size: Int = 0) throws(VolumeError) -> Self {
        var found = self
        found.locate = locator
        guard let whole = file else { return found }
        var part = try locator(whole.device)
        try admit(part, of: whole.device)
        // The kernel keeps the nodes of a table that has been lost since, and a map counts from the start of the whole.
        let (file, range) =
            part.isTableLost || medium.rescueMap != nil
            ? (whole, part.range) : try whole.narrowed(to: part.range, mode: purpose.mode)
        (part.range, part.isOnlyVolume) = (range, part.isOnlyVolume || file.path != whole.path)
        found.claim = file.claim(
            on: Range(start: range.lowerBound, count: max(size, range.count)), isForMount: purpose.isMount)
        (found.name, found.file, found.part) = (file.path, file, part)
        found.connect = { file.device }
        return found
    }

    /// Takes the claim or says who has it.
    package func open() throws(VolumeError) -> ClaimedDevice {
        try acquire()
        return try enter()
    }

    func acquire() throws(VolumeError) { if purpose != .inspect || file == nil { try claim.acquire() } }

    /// For the holder of the claim, which is released if this fails. A link may have been dialled already.
    func enter(over line: LinkLine? = nil) throws(VolumeError) -> ClaimedDevice {
        do throws(VolumeError) {
            var whole: any BlockDevice =
                if let line { try LinkDevice(on: line, isReadOnly: purpose.mode == .readOnly) } else { try connect() }
            guard Layout.sectorSizes.contains(whole.sectorSize), whole.size >= 0 else {
                throw VolumeError(EINVAL, "it claims \(whole.size) bytes in sectors of \(whole.sectorSize)")
            }
            if let map = medium.rescueMap { whole = try RescueMap(path: map).laid(over: whole) }
            guard !purpose.mustWrite || !whole.isReadOnly else { throw VolumeError(EROFS, "it is write-protected") }
            let part = if let part { part } else { try locate(whole) }
            if file == nil { try admit(part, of: whole) }
            return ClaimedDevice(part, of: part.isTableLost && !purpose.isCheck ? whole.readOnly : whole, from: self)
        } catch {
            claim.release()
            throw error
        }
    }

    /// A volume that no table lists may be the ghost of an old one, so only a repair that is sure of it writes there.
    private func admit(_ part: VolumeLocation, of whole: any BlockDevice) throws(VolumeError) {
        guard part.isTableLost, purpose != .check(repairing: false) else { return }
        let finding = "it has no partition table, so the volume at offset \(part.range.lowerBound) is only read"
        let refusal = VolumeError(EROFS, finding).advising(.restoreTable)
        guard purpose.isCheck else {
            if purpose.mustWrite { throw refusal }
            return medium.log(refusal.about(medium.name.printable).description)
        }
        guard let obstacle = try LostTable(on: whole)?.obstacle else { return }
        throw VolumeError(EROFS, finding, remedy: "\(obstacle) To repair only the volume, name its offset.")
    }

    /// A vendor's driver has the whole accessory, and other programs must see that if they can.
    private static func claim(onNode node: String) throws(VolumeError) -> Claim {
        guard let status = SystemFiles.status(of: node) else { return try Claim(withinProcess: node) }
        guard status.isBlockDevice || status.isRegularFile else { return try LinkPort(path: node).claim }
        return try DeviceFile(path: node, mode: .readWriteIfAllowed).claim()
    }
}

extension DeviceFile {
    fileprivate func claim(on range: Range<Int>? = nil, isForMount: Bool = false) -> Claim {
        Claim(on: self, range: range ?? 0..<device.size, isExclusive: !device.isReadOnly, isForMount: isForMount)
    }
}
