import FATFormat
import FATSupport

/// What stays of removed things outside the clusters that they free: old records, and the tail of a shortened file.
///
/// Mending may need those, so they are wiped only once the volume is closed.
package final class Residue: @unchecked Sendable {
    private let volume: LiveVolume
    // The volume's lock guards these. Each node is held.
    private var oldSlots: [NodeID: Set<Range<Int>>] = [:]
    private var shortened: Set<NodeID> = []

    package init(in volume: LiveVolume) { self.volume = volume }

    /// For a name that is about to go.
    package func note(_ name: FileName, in id: NodeID) throws(VolumeError) {
        try volume.runner.reading { [tree = volume.tree] () throws(Halt) in
            let folder = try tree.nodes.node(id)
            guard let child = try tree.child(named: name, in: folder) else { return }
            defer { tree.nodes.dropIfUnused(child.node) }
            if oldSlots[id] == nil { folder.holders += 1 }
            oldSlots[id, default: []].insert(Range(start: Int(child.node.slot), count: child.record.slotCount))
        }
    }

    /// For an open file that is about to be cut short.
    package func noteTail(of id: NodeID) throws(VolumeError) {
        try volume.runner.reading { () throws(Halt) in
            let file = try volume.tree.nodes.node(id)
            if shortened.insert(id).inserted { file.holders += 1 }
        }
    }

    /// No file or record changes, so a cut does no harm.
    package func wipe() throws(VolumeError) {
        guard !volume.options.isReadOnly else { return }
        let (tree, layout) = (volume.tree, volume.layout)
        try withoutWaiting { () throws(Halt) in
            for (id, ranges) in oldSlots {
                guard case let folder = try tree.nodes.node(id), !folder.isRemoved else { continue }
                let slots = try tree.folders.slots(of: folder)
                for slot in ranges.joined() where slot < slots.count {
                    let bytes = try slots.bytes(of: slot..<slot + 1)
                    if tree.records.isInUse(bytes) || tree.records.isEnd(bytes) { continue }
                    try slots.write(tree.records.filler, at: slot)
                }
            }
            try tree.structures.cache.barrier()
            for id in shortened {
                guard case let file = try tree.nodes.node(id), !file.isRemoved else { continue }
                let tail = file.metadata.size..<file.metadata.size.roundedUp(to: layout.clusterSize)
                for range in try tree.clusters.storage(of: file).extents.locate(tail, in: layout) {
                    try halting(try clear(range))
                }
            }
        }
        try volume.device.flush()
    }

    /// Around the sector cache, which holds no file's data.
    private func clear(_ range: Range<Int>) throws(VolumeError) {
        let start = range.lowerBound.roundedDown(to: volume.device.sectorSize)
        try volume.device.write(
            volume.device.bytes(in: start..<range.lowerBound) + [UInt8](zeros: range.count), at: start)
    }
}
