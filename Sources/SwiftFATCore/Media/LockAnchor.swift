import CFATLinux
import FATDisk
import FATSupport
import Glibc

/// A file in memory that bears the locks for something that has no file, for as long as anybody has that open.
final class LockAnchor: Sendable {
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
