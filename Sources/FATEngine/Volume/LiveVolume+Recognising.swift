import FATDisk
import FATFormat
import FATSupport

extension LiveVolume {
    /// Has the boot sector and the whole FAT or bitmap summed. No system can add or remove a file and leave those alone.
    package func completeSums() {
        let structures = lock.monitor.withLock { tree.structures }
        guard let sums = options.card?.sums, let ledger = structures.ledger else { return }
        let places = [0..<layout.sectorSize] + ledger.storage(of: Run(indexes: 0..<layout.clusterCount))
        do throws(VolumeError) {
            for place in places {
                try place.forEachPiece(of: 256 * kibibyte) { piece throws(VolumeError) in
                    guard !lock.monitor.withLock({ lock.isClosed }) else { throw VolumeError(kind: .inputOutput) }
                    _ = try structures.cache.device.bytes(in: piece)
                }
            }
            sums.complete()
        } catch {
            sums.abandon()
        }
    }

    /// Whether the device still answers. One that has had its card changed does not.
    package var isReachable: Bool { !device.hasGone(trying: []) }
}
