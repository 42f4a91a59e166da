import CFATLinux
import FATSupport
import Glibc

/// The right to use a volume: one writer, or any number of readers, across all processes. On a block device, a writer
/// also keeps other drivers out, with a ``DeviceHold``.
///
/// A claim lives in its file's descriptor. It ends with ``release()``, or when the claim and the file's device are both
/// gone, or with the process. It passes to the child of a fork, and the parent's exit does not end it.
package final class Claim: Sendable {
    static let pollMicroseconds: UInt32 = 2000
    private static let processLockFile = Locked<Int32>(-1)

    private let locks: RangeLocks
    private let route: Route
    private let hold: DeviceHold?
    private let isExclusive: Bool
    private let isForMount: Bool

    /// Describes a claim on a range of bytes without taking it. An exclusive one needs a file that is open for writing.
    package init(on file: DeviceFile, range: Range<Int>, isExclusive: Bool, isForMount: Bool = false) {
        (locks, hold) = (RangeLocks(descriptor: file.descriptor), isExclusive ? file.hold : nil)
        route = Route(
            path: file.path, node: file.node, range: Range(start: range.lowerBound, count: max(range.count, 1)))
        self.isExclusive = isExclusive
        self.isForMount = isForMount
    }

    /// Describes an exclusive claim on something with no file of its own. `name` is what its mounts show as their source.
    package init(on name: String, lockFile: Descriptor, at offset: Int = 0, isForMount: Bool) {
        (locks, hold) = (RangeLocks(descriptor: lockFile), nil)
        route = Route(path: name, node: nil, range: Range(start: offset, count: 1))
        isExclusive = true
        self.isForMount = isForMount
    }

    /// Describes one that only this process sees, on the byte of a file in memory that `name` hashes to.
    package convenience init(withinProcess name: String) throws(VolumeError) {
        let number = Self.processLockFile.withLock { number in
            if number < 0 { number = linux_memory_file("swiftfat claims") }
            return number
        }
        guard number >= 0 else { throw .system("cannot make a lock") }
        // Locks belong to an opening of the file, so each claim needs its own.
        let opening = try Descriptor(path: "/proc/self/fd/\(number)", flags: O_RDWR)
        self.init(on: name, lockFile: opening, at: (name.hashValue & (1 << 50 - 1)) * 512, isForMount: false)
    }

    /// Who would keep us out at this moment.
    package var holder: Holder? { obstacle()?.holder }

    /// The mounts of these bytes, by whatever name. With several volumes in one file, those of the others too.
    package var mounts: [MountTable.Entry] { route.allMounts }

    /// Those of any part of an image or a device, given its real path.
    package static func mounts(of path: String) -> [MountTable.Entry] {
        Route(toAllOf: path, node: BlockNode(SystemFiles.status(of: path))).allMounts
    }

    /// Where a claim on some part of an image or a device looks for others.
    package static func otherPaths(to path: String, node: BlockNode?) -> [String] {
        Route(toAllOf: path, node: node).alternatives.compactMap(\.path)
    }

    /// Whether another is waiting for the volume, by whatever name.
    package var isWanted: Bool {
        routes().contains { $0.locks?.obstacle(to: RangeLocks.Sign.wanted.bytes(for: $0.route.range)) != nil }
    }

    /// Takes the claim and returns nil, or returns who is in the way.
    package func tryToAcquire() throws(VolumeError) -> Holder? {
        // Lock first and look second. Two who come by different names then cannot both miss the other.
        guard try locks.lock(route.range, exclusively: isExclusive) else {
            return route.lockHolder(locks, exclusively: isExclusive) ?? .program
        }
        if isForMount { try locks.lock(RangeLocks.Sign.mounted.byte(at: route.range.lowerBound)) }
        if let holder = holder ?? (hold?.take() == false ? .system(device: route.path ?? "") : nil) {
            release()
            return holder
        }
        // A mount may have no thread yet, and leaves this to its broker.
        if !isForMount { hold?.awaitSuccession() }
        return nil
    }

    /// Takes the claim, or throws `EBUSY` with the holder's name. Waits only for a driver that is coming or going.
    package func acquire() throws(VolumeError) {
        var deadline = Uptime.now
        var last: Holder?
        try acquire { holder in
            if holder != last { (last, deadline) = (holder, .now + holder.patience(after: last)) }
            return Uptime.now < deadline
        }
    }

    /// Takes the claim, waiting for as long as `shouldWait` says. The holder sees ``isWanted`` meanwhile.
    package func acquire(while shouldWait: (Holder) -> Bool) throws(VolumeError) {
        let sign = RangeLocks.Sign.wanted.byte(at: route.range.lowerBound)
        defer { locks.unlock(sign) }
        while let holder = try tryToAcquire() {
            guard shouldWait(holder) else { throw holder.refusal(process: obstacle()?.process()) }
            try locks.lock(sign)
            usleep(Self.pollMicroseconds)
        }
    }

    /// Gives up the volume and the sign of a mount in one step.
    package func release() {
        hold?.release()
        locks.unlock(0..<RangeLocks.Sign.wanted.rawValue)
    }

    /// Whether the kernel or a program has a block device, or one of its partitions, to itself.
    package static func isHeldExclusively(device path: String) -> Bool {
        do { _ = try Descriptor(path: path, flags: O_RDONLY | O_EXCL) } catch { return error.errno == EBUSY }
        return false
    }

    private func obstacle() -> (holder: Holder, process: () -> (name: String, id: Int)?)? {
        let routes = routes()
        for case (let route, let locks?) in routes {
            guard let holder = route.lockHolder(locks, exclusively: isExclusive) else { continue }
            return (holder, { locks.obstacle(to: route.range).flatMap { locks.owner(of: $0, path: route.path ?? "") } })
        }
        let table = MountTable()
        let holders = routes.compactMap {
            $0.route.otherHolder(exclusively: isExclusive, seesLocks: $0.locks != nil, table: table)
        }
        // A mounted partition makes its disk busy too, and the mount point is the more useful to know.
        let mount = holders.first { if case .mount = $0 { true } else { false } }
        return (mount ?? holders.first).map { ($0, { nil }) }
    }

    /// Each route to the volume, with the locks of its file if we may open that.
    private func routes() -> [(route: Route, locks: RangeLocks?)] {
        [(route, locks)]
            + route.alternatives.map { other in
                (other, other.path.flatMap { try? Descriptor(path: $0, flags: O_RDONLY) }.map(RangeLocks.init))
            }
    }
}
