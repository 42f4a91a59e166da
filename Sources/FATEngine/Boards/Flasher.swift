import FATDisk
import FATFormat
import FATSupport

extension CommitPolicy {
    /// A board restarts or leaves soon after any write, so nothing is written late. Padding would only wear its flash.
    package static func board(_ board: Board, on device: any BlockDevice, layout: Layout, options: VolumeOptions)
        -> Self
    {
        var policy = Self(rest: Committer.pause, syncSettles: true, padsClusters: false, recountsLater: false)
        guard board.takesFirmware, !options.isReadOnly else { return policy }
        let flashing = FlashingDevice(device, dataStart: layout.heapOffset, byteLimit: options.cacheSize) {
            options.log("The board has taken all that was written to it, and has left.")
        }
        policy.gate = Flasher(board: flashing, layout: layout)
        return policy
    }
}

/// Decides what a board that takes firmware may be sent.
///
/// DAPLink drops a sector that comes a second time, and takes a file for complete once a record gives a size that it
/// has reached. So while a file is open for writing, no commit goes out, and no sector that is still being filled.
private final class Flasher: Gate {
    private let board: FlashingDevice
    private let layout: Layout

    init(board: FlashingDevice, layout: Layout) { (self.board, self.layout) = (board, layout) }

    var device: any BlockDevice { board }
    var intake: any BlockDevice { board.intake }
    var heldByteCount: Int { board.heldByteCount }
    var hasLeft: Bool { board.hasLeft }

    /// An open file does not count if a larger one has been begun and finished since, as an editor's swap file may never close.
    func holdsBack(_ changes: Changes) -> Bool {
        var largestFinished = 0
        for node in changes.nodes.reversed() where !node.isRemoved && !node.isFolder {
            if node.storage?.writerCount ?? 0 > 0, node.metadata.size >= largestFinished { return true }
            largestFinished = max(largestFinished, node.metadata.size)
        }
        return false
    }

    func places(of changes: Changes, areFinal: Bool) -> [Range<Int>] {
        changes.nodes.flatMap { node -> [Range<Int>] in
            guard !node.isRemoved, !node.isFolder, let storage = node.storage else { return [] }
            var end = node.metadata.validSize
            if !areFinal, storage.writerCount > 0 {
                end = min(storage.writtenEnd, end).roundedDown(to: board.sectorSize)
            }
            // A damaged file's chain may end before its size does.
            return storage.extents.locate(0..<min(end, storage.extents.clusterCount * layout.clusterSize), in: layout)
        }
    }

    func send(_ places: [Range<Int>]) throws(VolumeError) { try board.send(places) }
    func abandon(_ place: Range<Int>) { board.abandon(place) }
}
