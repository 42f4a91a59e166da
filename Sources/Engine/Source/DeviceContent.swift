import Glibc
import Storage

/// What a device or a partition holds, leaving partition tables aside.
enum DeviceContent: Equatable {
    /// FAT or exFAT, though perhaps damaged.
    case volume
    case foreign(String)
    case unknown

    /// Nil if the first sector does not settle it.
    init?(firstSector sector: [UInt8]) {
        if let name = ForeignContent.name(startingWith: sector) {
            self = .foreign(name)
        } else if ExFATBootRegion.isAnnounced(by: sector) {
            self = .volume
        } else {
            do { _ = try FATBootSector.layout(sector) } catch { if error == Layout.notFAT { return nil } }
            self = .volume
        }
    }

    /// A sound volume costs one read.
    init(of device: any BlockDevice) throws(VolumeError) {
        if device.size < Layout.atomicSize {
            self = .unknown
        } else if let evident = Self(firstSector: try device.bytes(in: 0..<Layout.atomicSize)) {
            self = evident
        } else if let name = try ForeignContent.name(on: device) {
            // Asked before the backup boot sector, which can outlive its volume.
            self = .foreign(name)
        } else {
            self = (try? Layout(probing: device)) == nil ? .unknown : .volume
        }
    }

    func requireVolume() throws(VolumeError) {
        switch self {
        case .volume: return
        case .foreign(let name): throw VolumeError(EMEDIUMTYPE, "this is \(name), not FAT or exFAT")
        case .unknown: throw Layout.notFAT
        }
    }
}
