import Storage
import TestSupport

/// A device that notes what is written between flushes, so that a test can see what any cut would leave.
final class Recorder: BlockDevice, @unchecked Sendable {
    private typealias Sector = (offset: Int, bytes: [UInt8])

    let sectorSize = 512
    let isReadOnly = false
    /// Reads that touch this fail.
    var badRange = 0..<0
    private let base: any BlockDevice
    private let current: MemoryDevice
    private var phases: [[Sector]] = [[]]

    init(over base: any BlockDevice) {
        self.base = base
        current = MemoryDevice(over: base)
    }

    var size: Int { base.size }
    var hasBeenWritten: Bool { phases.contains { !$0.isEmpty } }

    func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        if badRange.overlaps(Range(start: offset, count: buffer.byteCount)) { throw VolumeError(5) }
        try current.read(into: &buffer, at: offset)
    }

    func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        try current.write(bytes, at: offset)
        for start in stride(from: offset, to: offset + bytes.byteCount, by: sectorSize) {
            phases[phases.count - 1].append((start, try current.bytes(in: Range(start: start, count: sectorSize))))
        }
    }

    func flush() { phases.append([]) }

    /// Visits the device as a cut at each write leaves it: with that write and none since the last flush, with
    /// all of those but that one, and with all up to it.
    func forEachCut(_ visit: (any BlockDevice) throws -> Void) throws {
        let flushed = MemoryDevice(over: base)
        for phase in phases {
            var subsets = Set<[Int]>()
            for index in phase.indices {
                subsets.formUnion([[index], phase.indices.filter { $0 != index }, Array(0...index)])
            }
            for subset in subsets where !subset.isEmpty {
                let cut = MemoryDevice(over: flushed)
                for index in subset { try cut.write(phase[index].bytes, at: phase[index].offset) }
                try visit(cut)
            }
            for (offset, bytes) in phase { try flushed.write(bytes, at: offset) }
        }
    }
}
