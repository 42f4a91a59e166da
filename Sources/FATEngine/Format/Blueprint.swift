import FATDisk
import FATSupport

/// Every byte of an empty volume that is not zero.
struct Blueprint {
    typealias Piece = (offset: Int, bytes: [UInt8])

    let geometry: Geometry
    /// What the boot sectors point to.
    let structures: [Piece]
    /// In the order of writing. The last is sector 0.
    let bootSectors: [Piece]

    /// At every moment the device holds the old volume, none, or the whole new one.
    func write(to device: any BlockDevice) throws(VolumeError) {
        try device.eraseSignatures()
        let used = geometry.offset(of: Cluster(index: geometry.usedClusterCount))
        try device.writeZeros(min(signatureReach, used)..<used)
        for pieces in [structures, bootSectors.dropLast(), bootSectors.suffix(1)] {
            for (offset, bytes) in pieces {
                let padding = bytes.count.roundedUp(to: geometry.sectorSize) - bytes.count
                try device.write(bytes + [UInt8](zeros: padding), at: offset)
            }
            try device.flush()
        }
    }
}

/// How far into a device other software looks for its signature. LUKS keeps a spare header at 4 MiB.
private let signatureReach = 4 * mebibyte + 64 * kibibyte

extension BlockDevice {
    /// Makes whatever was on the device unrecognisable. GPT, RAID and ZFS leave their marks at the end too.
    func eraseSignatures() throws(VolumeError) {
        let head = min(signatureReach, size)
        try writeZeros(0..<head)
        try writeZeros(max(size - mebibyte, head)..<size)
        try flush()
    }
}
