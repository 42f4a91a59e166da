import FATSupport
import Glibc

/// Refuses the paths at which a plain image is surely not what the user wants.
enum ImagePath {
    private static let compressors = [
        "gz": "gzip", "xz": "xz", "zst": "zstd", "bz2": "bzip2", "lz4": "lz4", "lzma": "lzma", "zip": "zip", "7z": "7z",
    ]
    private static let virtualDisks = [
        "qcow2": "qcow2", "qcow": "qcow", "vmdk": "vmdk", "vdi": "vdi", "vhd": "vpc", "vhdx": "vhdx",
    ]

    /// `path` is a regular file, or nothing yet.
    static func require(_ path: String) throws(VolumeError) {
        let folder = SystemFiles.realPath(of: path.pathBeforeName.isEmpty ? "." : path.pathBeforeName)
        let real = SystemFiles.realPath(of: path) ?? folder.map { $0 + "/" } ?? path
        guard !real.hasPrefix("/dev/") || real.hasPrefix("/dev/shm/") else {
            throw VolumeError(
                ENOENT,
                SystemFiles.status(of: path) == nil ? "there is no such device" : "this is a plain file, not a device",
                remedy: "Is it plugged in? `swiftfat list` shows the sticks and cards that are.")
        }
        let suffix = path.contains(".") ? path.split(separator: ".").last?.lowercased() ?? "" : ""
        let step =
            compressors[suffix].map { "compress it with \($0)" }
            ?? virtualDisks[suffix].map { "convert it with `qemu-img convert -O \($0)`" }
        guard let step else { return }
        throw VolumeError(
            EINVAL, "only plain images can be made, and that is not what .\(suffix) stands for",
            remedy: "Make one whose name ends in .img, and then \(step).")
    }
}
