import FATSupport
import Glibc

extension [UInt8] {
    /// Takes only as much memory as the file has bytes in `range`. `read` returns zero at the end of the file.
    init(
        reading range: Range<Int>, ofFileOfSize size: Int,
        with read: (UnsafeMutableRawBufferPointer, _ offset: Int) throws(VolumeError) -> Int
    ) throws(VolumeError) {
        guard range.lowerBound >= 0 else { throw VolumeError(EINVAL, "a file has no bytes before its start") }
        let wanted = range.clamped(to: 0..<size).count
        guard wanted <= 16 * mebibyte || Self.memoryHolds(wanted) else {
            throw VolumeError(
                ENOMEM, "\(String(byteCount: wanted)) do not fit into memory", remedy: "Read it in parts.")
        }
        var failure: VolumeError?
        self.init(unsafeUninitializedCapacity: wanted) { buffer, count in
            do throws(VolumeError) {
                while count < wanted {
                    let rest = UnsafeMutableRawBufferPointer(buffer).part(from: count, count: wanted - count)
                    guard case let moved = try read(rest, range.lowerBound + count), moved > 0 else { return }
                    count += moved
                }
            } catch {
                failure = error
            }
        }
        if let failure { throw failure }
    }

    /// An allocation that is refused traps, and one that is granted beyond the free memory gets the program killed.
    private static func memoryHolds(_ count: Int) -> Bool {
        let table = SystemFiles.text(at: "/proc/meminfo") ?? ""
        let available = SystemFiles.values(of: "MemAvailable:", in: table).first.flatMap { Int($0) }
        guard count / kibibyte < available ?? .max else { return false }
        let trial = mmap(nil, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        return trial != MAP_FAILED && munmap(trial, count) == 0
    }
}
