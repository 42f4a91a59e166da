import FATSupport
import Glibc

/// A writer's exclusive opening of a block device. Other drivers, mkfs and fsck know nothing of our locks, but while this
/// lasts the kernel refuses them.
///
/// The kernel grants one for each device, so writers of ours to two volumes on the same node share it. The opening
/// bears a sign by which the others know it for ours. It ends with the last process that has it.
package final class DeviceHold: Sendable {
    private enum State {
        case free
        case own(Descriptor)
        case shared
    }

    private static let sign = RangeLocks.Sign.holding.byte(at: 0)
    private static let pollMicroseconds: UInt32 = 100_000

    private let path: String
    private let node: BlockNode
    private let state = Locked(State.free)

    init(on path: String, node: BlockNode) { (self.path, self.node) = (path, node) }

    /// Nil unless the hold is this writer's own.
    package var opening: Descriptor? { state.withLock { if case .own(let opening) = $0 { opening } else { nil } } }

    /// False if a stranger has the device.
    func take() -> Bool {
        state.withLock { state in
            if case .own = state { return true }
            if let opening = open() {
                state = .own(opening)
            } else if Self.isOurs(node) {
                state = .shared
            } else {
                return false
            }
            return true
        }
    }

    /// Takes the device back after ``release()``, or throws `EBUSY`.
    package func retake() throws(VolumeError) {
        let stranger = Holder.system(device: path)
        let deadline = Uptime.now + stranger.patience()
        while !take() {
            guard Uptime.now < deadline else { throw stranger.refusal(process: nil) }
            usleep(Claim.pollMicroseconds)
        }
    }

    package func release() { state.withLock { $0 = .free } }

    /// If the hold is another writer's, starts a thread that takes it over once that one has gone.
    package func awaitSuccession() {
        guard case .shared = state.withLock({ $0 }) else { return }
        _ = try? SystemThread(name: "hold") { [weak self] in
            while self?.isStillShared() == true { usleep(Self.pollMicroseconds) }
        }
    }

    /// Whether it is a writer or a fuseblk mount of ours that holds the device, or its whole disk.
    static func isOurs(_ node: BlockNode) -> Bool {
        let mounts = MountTable().entries.filter(\.isOurs)
        return [node, node.disk].compactMap(\.self).contains { node in
            let file = node.path.flatMap { try? Descriptor(path: $0, flags: O_RDONLY) }
            return file.flatMap { RangeLocks(descriptor: $0).obstacle(to: sign) } != nil
                || mounts.contains { $0.device == node.number }
        }
    }

    private func isStillShared() -> Bool {
        state.withLock { state in
            guard case .shared = state else { return false }
            guard let opening = open() else { return true }
            state = .own(opening)
            return false
        }
    }

    private func open() -> Descriptor? {
        guard let opening = try? Descriptor(path: path, flags: O_RDONLY | O_EXCL) else { return nil }
        _ = try? RangeLocks(descriptor: opening).lock(Self.sign)
        return opening
    }
}
