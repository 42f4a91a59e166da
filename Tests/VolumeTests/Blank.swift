import FATDisk
import FATEngine
import FATFormat
import TestSupport

/// Small, empty volumes from the distribution's mkfs, whose free clusters are full of old bytes.
enum Blank {
    static func device(_ format: VolumeFormat, kibibytes: Int? = nil) throws -> any BlockDevice {
        let (size, command) =
            switch format {
            case .fat12: (400, "mkfs.vfat -F12 -s1 -r512")
            case .fat16: (2200, "mkfs.vfat -F16 -s1 -r512")
            case .fat32: (400, "mkfs.vfat -F32 -s1")
            case .exfat: (3072, "mkfs.exfat -c512 -b16384")
            }
        let scratch = try Scratch()
        try scratch.sh("head -c \(kibibytes ?? size)K /dev/zero | tr '\\0' S >v.img; \(command) v.img")
        let image = try scratch.image("v.img")
        let device = MemoryDevice(size: image.size)
        try device.write(image.bytes(in: 0..<image.size), at: 0)
        return device
    }
}

extension VolumeOptions {
    static var small: Self {
        var options = Self()
        options.cacheSize = cacheSizes.lowerBound
        options.awakeNodeLimit = 0
        options.zone = .fixed(secondsEast: 0)
        return options
    }
}

extension BlockDevice {
    private func saved() throws -> Scratch {
        let scratch = try Scratch()
        try scratch.sh("truncate -s \(size) v.img")
        try scratch.image("v.img").write(bytes(in: 0..<size), at: 0)
        return scratch
    }

    /// A copy that the distribution's checker has repaired, as it does at boot.
    func afterFsck() throws -> any BlockDevice {
        let scratch = try saved()
        _ = try scratch.run(try Layout(probing: self).format == .exfat ? "fsck.exfat -p v.img" : "fsck.vfat -a v.img")
        let copy = MemoryDevice(size: size)
        try copy.write(scratch.image("v.img").bytes(in: 0..<size), at: 0)
        return copy
    }

    /// What the distribution's checker complains of.
    func fsckComplaints() throws -> [Substring] {
        let scratch = try saved()
        let outcome = try scratch.run("fsck.\(try Layout(probing: self).format == .exfat ? "exfat" : "vfat") -n v.img")
        let routine = [
            "fsck.fat ", "exfatprogs version", "v.img: ", "Warning: Filesystem is FAT32", "  but has only",
            "  This may lead",
        ]
        let lines = outcome.output.split(separator: "\n").filter { line in !routine.contains { line.hasPrefix($0) } }
        return lines + (outcome.status == 0 ? [] : ["exit \(outcome.status)"])
    }
}
