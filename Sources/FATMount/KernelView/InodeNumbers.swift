import FATEngine
import FATSupport
import Glibc

/// Fits node ids into 32 bits, since a larger `st_ino` fails `stat` in programs without large-file support.
///
/// The lower half of the numbers are ids as they are. Larger ids get the upper half, a block of neighbours at a time,
/// and keep it until unmounting. A hash picks the block, so the next mount all but always picks the same.
final class InodeNumbers: Sendable {
    private struct Blocks {
        var assigned: [UInt64: UInt32] = [:]
        var taken: Set<UInt32> = []
    }

    private static let half: UInt64 = 1 << 31
    private static let blockBits: UInt64 = 7
    private static let blockCount = UInt32(half >> blockBits)

    private let blocks = Locked(Blocks())

    subscript(id: NodeID) -> ino_t {
        guard id.rawValue >= Self.half else { return ino_t(id.rawValue) }
        // With millions of folders in sight, a number that is too large is better than one that is shared.
        guard let block = block(for: id.rawValue >> Self.blockBits) else {
            return ino_t(id.rawValue | 1 << 62)
        }
        return ino_t(Self.half | UInt64(block) << Self.blockBits | id.rawValue % (1 << Self.blockBits))
    }

    private func block(for key: UInt64) -> UInt32? {
        blocks.withLock { blocks in
            if let known = blocks.assigned[key] { return known }
            guard blocks.taken.count < Self.blockCount / 4 else { return nil }
            var block = UInt32((key &* 0x9E37_79B9_7F4A_7C15) >> 40) % Self.blockCount
            while !blocks.taken.insert(block).inserted { block = (block + 1) % Self.blockCount }
            blocks.assigned[key] = block
            return block
        }
    }
}
