import FATDisk
import FATSupport
import Glibc
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// What a mount agrees to read, it changes correctly or not at all.
@Suite struct OddityTests {
    /// Makes the chain of the root's file `name` go on into `next`, or into fresh clusters.
    private func lengthen(_ name: String, on device: any BlockDevice, into next: Cluster? = nil) throws {
        let camera = try Camera(on: device)
        let structures = camera.structures
        var (slot, record) = try #require(try camera.find(name))
        let own = try structures.chain(of: structures.allocation(of: record.metadata)).extents
        let more = next == nil ? try camera.record([UInt8](zeros: 4 * 512)) : Extents()
        try structures.table.writeChain(own.runs + more.runs)
        if let next, let last = own.last { try structures.table.link(last, to: next) }
        record.metadata.isContiguous = false
        record.metadata.firstCluster = try #require(own.first ?? more.first ?? next).number
        structures.records.store(record.metadata, in: &record.bytes)
        try structures.rootSlots().write(record.bytes, at: slot)
        structures.header.store(freeCount: try Survey(structures).freeCount)
        try structures.cache.barrier()
    }

    @Test(arguments: [96, 480])
    func `A new record never lies past the size of its exFAT folder`(size: Int) throws {
        let first = try Workbench(over: Blank.device(.exfat))
        try first.create("d", isFolder: true)
        try first.create("d/a")
        try first.close()
        let camera = try Camera(on: first.device)
        var (slot, record) = try #require(try camera.find("d"))
        (record.metadata.size, record.metadata.validSize) = (size, size)
        camera.structures.records.store(record.metadata, in: &record.bytes)
        try camera.structures.rootSlots().write(record.bytes, at: slot)
        try camera.structures.cache.barrier()

        let bench = try Workbench(over: first.device)
        for name in ["b", "c", "d", "a name in two slots"] { try bench.create("d/" + name) }
        try bench.close()
        let metadata = try #require(try Camera(on: bench.device).find("d")).record.metadata
        #expect(metadata.size % 512 == 0 && metadata.validSize == metadata.size)
        #expect(try bench.device.fsckComplaints() == [])
    }

    enum Change: CaseIterable {
        case remove, replace, shorten, empty, append

        func apply(to name: String, on bench: Workbench) throws {
            switch self {
            case .remove: try bench.remove(name)
            case .replace: try bench.rename("d/c", to: name)
            case .shorten: try bench.resize(name, to: 10)
            case .empty: try bench.resize(name, to: 0)
            case .append: try bench.write(name, count: 900)
            }
        }
    }

    @Test(arguments: VolumeFormat.allCases, ["a", "empty"])
    func `A chain that is longer than its file leaks nothing, whatever changes it`(format: VolumeFormat, name: String)
        throws
    {
        let base = MemoryDevice(over: try furnished(format))
        try lengthen(name, on: base)
        for change in Change.allCases {
            let bench = try Workbench(over: base)
            try change.apply(to: name, on: bench)
            try bench.close()
            #expect(try Checker(device: bench.device).check().findings.isEmpty, "\(change)")
        }
    }

    @Test(arguments: VolumeFormat.allCases, ["a", "empty"])
    func `A chain that runs on into another file frees none of that`(format: VolumeFormat, name: String) throws {
        let base = MemoryDevice(over: try furnished(format))
        let other = try #require(try Camera(on: base).find("Second file")).record.metadata.firstCluster
        try lengthen(name, on: base, into: Cluster(index: Int(other) - 1))
        for change in Change.allCases {
            let bench = try Workbench(over: base)
            try change.apply(to: name, on: bench)
            try bench.close()
            #expect(try Checker(device: bench.device).check().findings.isEmpty, "\(change)")
        }
    }

    @Test func `A file whose last cluster is marked free is read, and stops all changes`() throws {
        let base = MemoryDevice(over: try furnished(.fat16))
        let camera = try Camera(on: base)
        let first = try #require(try camera.find("a")).record.metadata.firstCluster
        try camera.structures.table.set(Cluster(index: Int(first)), to: 0)
        try camera.structures.cache.barrier()
        let volume = try LiveVolume(device: base, options: .small)
        #expect(try volume.contents().first { $0.item.name == "a" }?.item.data?.count == 1100)
        #expect(volume.isReadOnly)
    }

    @Test func `A moved folder's parent is corrected in whichever slot it lies`() throws {
        let base = MemoryDevice(over: try furnished(.fat16) { try $0.create("odd", isFolder: true) })
        let camera = try Camera(on: base)
        let first = Cluster(index: Int(try #require(try camera.find("odd")).record.metadata.firstCluster) - 2)
        let slots = camera.structures.slots(in: Extents([Run(start: first, count: 1)]))
        try slots.write(slots.bytes(of: 1..<2), at: 2)
        try slots.erase(1..<2)
        try camera.structures.cache.barrier()

        let bench = try Workbench(over: base)
        try bench.rename("odd", to: "e/odd")
        try bench.close()
        let dotDot = try bench.device.bytes(in: Range(start: slots.offset(of: 2), count: 32))
        #expect(try UInt32(dotDot[at: 26, as: UInt16.self]) == camera.find("e")?.record.metadata.firstCluster)
    }
}
