import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// What a device or a partition holds, leaving partition tables aside.
package enum DeviceContent: Equatable {
    /// FAT or exFAT, though perhaps damaged.
    case volume
    /// A FAT with no boot sector before it.
    case headless
    case foreign(String)
    case unknown
    case unreadable(VolumeError)

    /// Nil if the first sector does not settle it.
    init?(firstSector sector: [UInt8]) {
        if let name = ForeignContent.name(startingWith: sector) {
            self = .foreign(name)
        } else if Layout.isBootSector(sector) {
            self = .volume
        } else {
            return nil
        }
    }

    /// A sound volume costs one read.
    package init(of device: any BlockDevice) throws(VolumeError) { self = try Self.examining(device) }

    private static func examining(_ device: any BlockDevice) throws(VolumeError) -> Self {
        guard device.size >= Layout.atomicSize else { return .unknown }
        do {
            if let evident = Self(firstSector: try device.bytes(in: 0..<Layout.atomicSize)) { return evident }
        } catch {
            guard Layout(backupOn: device) != nil else { throw error }
            return .volume
        }
        let head = try device.bytes(in: 0..<min(device.size, ForeignContent.reach))
        // Asked before the backup boot sector, which can outlive its volume.
        if let name = ForeignContent.name(startingWith: head) { return .foreign(name) }
        if (try? Layout(probing: device)) != nil { return .volume }
        let sectors = stride(from: 0, through: head.count - 512, by: 512).map { head[$0..<$0 + 512] }
        let hasTable = sectors.prefix { !Layout.isBootSector(Array($0)) }.contains(where: Layout.startsTable)
        return hasTable ? .headless : .unknown
    }

    func requireVolume() throws(VolumeError) {
        switch self {
        case .volume, .headless: return
        case .foreign(let name):
            throw VolumeError(
                kind: .noVolume, "this is \(name), not FAT or exFAT", remedy: ForeignContent.remedy(for: name))
        case .unknown: throw Layout.notFAT
        case .unreadable(let error): throw error
        }
    }
}

extension Layout {
    /// What a boot record or its backup says, with no look at whether the volume bears that out.
    init?(statedOn device: any BlockDevice) {
        let main = try? Self(bootRecord: device.bootRecord(), deviceSize: device.size)
        guard let layout = main ?? Self(backupOn: device) else { return nil }
        self = layout
    }
}
