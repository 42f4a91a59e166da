import CFATLinux
import FATSupport
import Glibc

/// The open-file-description locks of one file. They end when the last copy of the descriptor closes.
///
/// Besides a volume's own bytes, signs are locked to pass a message. They lie far past the end of any device,
/// one byte for each sector at which a volume could start.
package struct RangeLocks {
    enum Sign: Int {
        case mounted = 0x4000_0000_0000_0000
        case wanted = 0x6000_0000_0000_0000
        case holding = 0x7000_0000_0000_0000

        /// The signs of all volumes that start within `range`.
        func bytes(for range: Range<Int>) -> Range<Int> {
            rawValue + range.lowerBound / 512..<rawValue + range.upperBound.units(of: 512)
        }

        func byte(at offset: Int) -> Range<Int> { Range(start: rawValue + offset / 512, count: 1) }
    }

    static let anyVolume = 0..<Sign.mounted.rawValue

    let descriptor: Descriptor

    /// False if someone else's lock is in the way.
    @discardableResult
    func lock(_ range: Range<Int>, exclusively: Bool = false) throws(VolumeError) -> Bool {
        if linux_set_lock(descriptor.number, exclusively ? F_WRLCK : F_RDLCK, range.lowerBound, range.count) == 0 {
            return true
        }
        guard errno == EAGAIN || errno == EACCES else { throw .system("cannot lock the volume") }
        return false
    }

    func unlock(_ range: Range<Int>) { linux_set_lock(descriptor.number, F_UNLCK, range.lowerBound, range.count) }

    /// A lock of someone else's that would keep us from locking `range`.
    func obstacle(to range: Range<Int>, exclusively: Bool = true) -> Range<Int>? {
        var (start, length) = (range.lowerBound, range.count)
        guard !range.isEmpty, linux_find_lock(descriptor.number, exclusively ? F_WRLCK : F_RDLCK, &start, &length) == 1
        else { return nil }
        return start..<(length == 0 ? .max : start + min(length, .max - start))
    }

    /// How many separate locks others have within `range`.
    func count(in range: Range<Int>) -> Int {
        guard let found = obstacle(to: range)?.clamped(to: range) else { return 0 }
        return 1 + count(in: range.lowerBound..<found.lowerBound) + count(in: found.upperBound..<range.upperBound)
    }

    /// The process that has a lock on the first byte of `range`, if /proc lets us see it.
    func owner(of range: Range<Int>, path: String) -> (name: String, id: Int)? {
        let ours = "/proc/\(getpid())/fdinfo/\(descriptor.number)"
        guard let porter = Porter.current else { return Self.locker(at: range.lowerBound, of: path, except: ours) }
        let answer = try? porter.ask(.findLocker, path, range.lowerBound, ours)
        return answer.flatMap { answer in Int(answer[1]).map { (answer[0], $0) } }
    }

    /// `ours` is the entry in /proc of the asker's own opening.
    package static func locker(at start: Int, of path: String, except ours: String) -> (name: String, id: Int)? {
        for id in SystemFiles.names(in: "/proc").compactMap({ Int($0) }) {
            for number in SystemFiles.names(in: "/proc/\(id)/fd") {
                // Unlike stat, readlink cannot hang on a file of a stalled mount.
                var target = [CChar](repeating: 0, count: path.utf8.count + 1)
                let info = "/proc/\(id)/fdinfo/\(number)"
                guard readlink("/proc/\(id)/fd/\(number)", &target, target.count) == path.utf8.count,
                    strcmp(target, path) == 0, info != ours,
                    let lines = SystemFiles.text(at: info)?.split(separator: "\n"),
                    lines.contains(where: {
                        $0.hasPrefix("lock:") && $0.split(separator: " ").dropLast().last == "\(start)"
                    })
                else { continue }
                return (SystemFiles.text(at: "/proc/\(id)/comm") ?? "a program", id)
            }
        }
        return nil
    }
}
