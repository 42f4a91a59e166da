import FATDisk
import FATSupport
import FATUpkeep

/// The process's drivers: one for each accessory protocol, and one for each file system.
///
/// All closures are called on threads that may block. What is registered later comes before what is there.
public enum Registry {
    /// Connects to an accessory. It is called once the accessory has been claimed, and again for each turn.
    public typealias AccessoryDriver = @Sendable (Accessory) throws(VolumeError) -> any BlockDevice
    /// Tells whether a device, or a partition, holds a certain file system. It must not write.
    public typealias Probe = @Sendable (any BlockDevice) throws(VolumeError) -> Bool
    /// Opens a file system. The device stays claimed until the last reference to it goes.
    public typealias Opener = @Sendable (any BlockDevice) throws(VolumeError) -> any FileSystem

    private static let drivers = Locked<[AccessoryProtocol: AccessoryDriver]>([:])
    private static let fileSystems = Locked<[(probe: Probe, open: Opener)]>([])

    /// Adds or replaces the driver for a protocol. Those for `usb`, `mmc` and `link` are built in.
    public static func registerDriver(for protocol: AccessoryProtocol, _ driver: @escaping AccessoryDriver) {
        drivers.withLock { $0[`protocol`] = driver }
    }

    /// Adds a file system for ``open(_:options:)`` to choose. FAT and exFAT are built in.
    public static func registerFileSystem(probe: @escaping Probe, open: @escaping Opener) {
        fileSystems.withLock { $0.insert((probe, open), at: 0) }
    }

    /// Opens a medium with the first file system whose probe accepts it or a partition, or else as a ``Volume``.
    public static func open(_ medium: some MediumConvertible, options: Volume.Options = Volume.Options())
        async throws(VolumeError)
        -> any FileSystem
    {
        let medium = medium.asMedium
        return try await medium.perform { _ throws(VolumeError) -> any FileSystem in
            let device = try MediumOpener(medium, for: options.purpose)
                .finding { device throws(VolumeError) in try locate(medium, on: device) }.open()
            if let open = try opener(for: device) { return try open(device) }
            return try Volume(on: device, options: options)
        }
    }

    static func driver(for protocol: AccessoryProtocol) -> AccessoryDriver? { drivers.withLock { $0[`protocol`] } }

    private static func opener(for device: any BlockDevice) throws(VolumeError) -> Opener? {
        guard device.size > 0 else { return nil }
        for (probe, open) in fileSystems.withLock({ $0 }) where try probe(device) { return open }
        return nil
    }

    private static func locate(_ medium: Medium, on device: any BlockDevice) throws(VolumeError) -> VolumeLocation {
        let (whole, partitions) = (0..<device.size, (try? PartitionTable(probing: device))?.partitions ?? [])
        var ranges = partitions.filter { $0.number == medium.partition ?? $0.number }.map(\.range)
        if let offset = medium.offset {
            try device.requireSector(at: offset)
            ranges = [ranges.first { $0.lowerBound == offset } ?? offset..<device.size]
        } else if medium.partition == nil {
            ranges.insert(whole, at: 0)
        }
        for range in ranges where try opener(for: device.slice(range)) != nil {
            return .init(range: range.clamped(to: whole))
        }
        return try medium.locate(on: device)
    }
}
