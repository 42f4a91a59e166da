import FATDisk
import FATSupport
import Glibc
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

@Suite struct SpaceTests {
    private func formatted(_ format: VolumeFormat, size: Int, clusterSize: Int) throws -> MemoryDevice {
        let device = MemoryDevice(size: size)
        try VolumeFormatter(format: format, clusterSize: clusterSize).write(to: device)
        return device
    }

    private func header(of device: any BlockDevice) throws -> Structures {
        try Structures(device: device, layout: Layout(probing: device), cacheSize: 0)
    }

    private func newFile(_ name: String, on volume: LiveVolume) throws -> NodeID {
        let file = try volume.create(FileName(name), in: .root).status.id
        try volume.open(file, forWriting: true)
        return file
    }

    private func runs(of file: NodeID, on volume: LiveVolume) throws -> Int {
        try #require(volume.tree.nodes.node(file).storage).extents.runs.count
    }

    @Test(arguments: [VolumeFormat.fat32, .exfat])
    func `Removing many empty files does not pile up in one commit`(format: VolumeFormat) throws {
        let volume = try LiveVolume(device: formatted(format, size: 64 * mebibyte, clusterSize: 512), options: .small)
        let most = VolumeOptions.small.cacheSize / 4 / 512 + 1
        let names = (0..<2 * most).map { FileName("F\($0)") }
        for name in names { volume.forget(try volume.create(name, in: .root).status.id) }
        try volume.sync()
        var largest = 0
        for name in names {
            try volume.remove(name, in: .root, isFolder: false)
            largest = max(largest, volume.tree.nodes.root.storage?.index?.vacancies.count ?? 0)
        }
        #expect((most / 2...most).contains(largest))
        try volume.close()
    }

    @Test func `A file that has been closed has no handle`() throws {
        let volume = try LiveVolume(device: formatted(.fat16, size: 16 * mebibyte, clusterSize: 2048), options: .small)
        let id = try newFile("a", on: volume)
        let file = try volume.file(id)
        try file.close(asWriter: true)
        #expect(throws: VolumeError(kind: .notOpen)) { try volume.file(id) }
        #expect(throws: VolumeError(kind: .notOpen)) { try file.close() }
        try volume.close()
    }

    @Test(arguments: [0, 5])
    func `A stale free count causes no ENOSPC, and is corrected`(stale: Int) throws {
        let device = try formatted(.fat32, size: 160 * mebibyte, clusterSize: 512)
        let structures = try header(of: device)
        structures.header.store(.init(freeCount: stale))
        try structures.cache.barrier()

        let volume = try LiveVolume(device: device, options: .small)
        let file = try newFile("a", on: volume)
        #expect(try volume.write([UInt8](zeros: 100 * 512), to: file, at: 0) == 100 * 512)
        try volume.close()
        #expect(try header(of: device).header.summary()?.freeCount == volume.layout.clusterCount - 101)
    }

    @Test func `A plausible but wrong free count is corrected in the background`() throws {
        let device = try formatted(.fat32, size: 160 * mebibyte, clusterSize: 512)
        let structures = try header(of: device)
        structures.header.store(.init(freeCount: 60_000))
        try structures.cache.barrier()

        let volume = try LiveVolume(device: device, options: .small)
        try volume.startBackgroundWork()
        _ = try volume.create(FileName("a"), in: .root)
        let truth = volume.layout.clusterCount - 1
        for _ in 0..<1200 where try header(of: device).header.summary()?.freeCount != truth { usleep(100_000) }
        #expect(try header(of: device).header.summary()?.freeCount == truth)
        try volume.close()
    }

    @Test func `A large FAT32 volume tells its free space without reading its FAT`() throws {
        let volume = try LiveVolume(device: formatted(.fat32, size: 2047 * gibibyte, clusterSize: 32 * kibibyte))
        #expect(try volume.freeClusterCount() == volume.layout.clusterCount - 1)
        #expect(volume.activity.bytesRead < mebibyte)
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `Files that are written side by side stay in long runs`(format: VolumeFormat) throws {
        let volume = try LiveVolume(device: formatted(format, size: 128 * mebibyte, clusterSize: 4096), options: .small)
        let files = try ["a", "b", "c"].map { try newFile($0, on: volume) }
        let chunk = [UInt8](zeros: 128 * kibibyte)
        for _ in 0..<64 {
            for file in files { _ = try volume.write(chunk, to: file, at: nil) }
        }
        for file in files { #expect(try runs(of: file, on: volume) <= 4) }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `Preallocation passes over small gaps, and a reservation ends with the close`(format: VolumeFormat) throws {
        let bench = try Workbench(over: Blank.device(format))
        for number in 0..<6 { try bench.put("\(number)", size: 1024) }
        for number in [0, 2, 4] { try bench.remove("\(number)") }
        try bench.close()
        let volume = try LiveVolume(device: bench.device, options: .small)
        let file = try newFile("big", on: volume)
        let free = try volume.freeClusterCount()
        try volume.file(file).allocate(upTo: 4096, keepingSize: false)
        try volume.file(file).allocate(upTo: 8192, keepingSize: true)
        #expect(try runs(of: file, on: volume) == 1 && volume.status(of: file).size == 4096)
        #expect(try volume.freeClusterCount() == free - 16)
        try volume.file(file).close()
        #expect(try volume.freeClusterCount() == free - 8)
        try volume.close()
        #expect(try bench.device.fsckComplaints() == [])
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A removed file that is still to be forgotten is in nobody's way, and gets no zeros`(format: VolumeFormat)
        throws
    {
        let device = PowerCutDevice(over: try Blank.device(format))
        let volume = try LiveVolume(device: device, options: .small)
        let size = try volume.freeClusterCount() * 512
        for _ in 0..<3 {
            let file = try newFile("big", on: volume)
            try volume.file(file).resize(to: size)
            try volume.file(file).close()
            try volume.remove(FileName("big"), in: .root, isFolder: false)
            #expect(try volume.freeClusterCount() * 512 == size)
        }
        try volume.close()
        if format == .exfat { #expect(device.sectorsWritten < 50) }
    }

    @Test func `Reading ahead stops at the end of a large file`() throws {
        let device = try formatted(.exfat, size: 32 * mebibyte, clusterSize: 4096)
        let writer = try LiveVolume(device: device)
        try writer.file(newFile("a", on: writer)).resize(to: 5 * mebibyte)
        try writer.close()

        let volume = try LiveVolume(device: device)
        try volume.startBackgroundWork()
        let file = try #require(try volume.lookup(FileName("a"), in: .root)).status.id
        try volume.open(file)
        let (before, buffer) = (volume.device.bytesRead, AlignedBuffer(count: 128 * kibibyte))
        for offset in stride(from: 0, to: 5 * mebibyte, by: buffer.bytes.count) {
            #expect(try volume.file(file).read(into: buffer.bytes, at: offset) == buffer.bytes.count)
        }
        try volume.close()
        #expect(volume.device.bytesRead - before == 5 * mebibyte)
    }

    @Test func `A full root has room again as soon as files are removed or renamed`() throws {
        let volume = try LiveVolume(device: Blank.device(.fat16), options: .small)
        for number in 0..<511 { _ = try volume.create(FileName("A\(number)"), in: .root) }
        try volume.sync()
        for number in 0..<3 {
            try volume.rename(FileName("A\(number)"), in: .root, to: FileName("B\(number)"), in: .root)
        }
        for number in 3..<511 { try volume.remove(FileName("A\(number)"), in: .root, isFolder: false) }
        for number in 3..<512 { _ = try volume.create(FileName("B\(number)"), in: .root) }
        #expect(#expect(throws: VolumeError.self) { try volume.create(FileName("C"), in: .root) }?.errno == ENOSPC)
    }

    @Test func `Trimming takes no space from a writer, and harms no file`() throws {
        let bench = try Workbench(over: Blank.device(.fat12))
        let volume = bench.volume
        try bench.create("a")
        let trimming = try Job { for _ in 0..<20 { _ = try volume.trim(0 ..< .max, minimum: 0) } }
        for _ in 0..<200 { try bench.write("a", count: 512) }
        try trimming.finish()
        #expect(try bench.agrees() && bench.model.items.values.first?.data?.count == 200 * 512)
    }

    @Test(arguments: [VolumeFormat.fat32, .exfat])
    func `Sealing a commit reads nothing, as it holds the lock`(format: VolumeFormat) throws {
        let volume = try LiveVolume(device: formatted(format, size: 64 * mebibyte, clusterSize: 512), options: .small)
        let files = try ["a", "b"].map { try newFile($0, on: volume) }
        for size in [3 * mebibyte, 6 * mebibyte] {
            for file in files { try volume.file(file).resize(to: size) }
        }
        try volume.lock.monitor.withLock {
            try volume.files.writeAllOwedZeros()
            let cache = volume.tree.structures.cache
            for miss in cache.misses(in: CommitBuilder.ledgerToBeEdited(in: volume.tree)) {
                volume.lock.fetch(miss, into: cache)
            }
            let before = volume.device.bytesRead
            try volume.committer.queue.seal()
            #expect(volume.device.bytesRead == before)
        }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A size that does not fit is refused, and takes no space`(format: VolumeFormat) throws {
        let volume = try LiveVolume(device: Blank.device(format), options: .small)
        let file = try newFile("a", on: volume)
        let free = try volume.freeClusterCount()
        for size in [(free + 1) * 512, Int(UInt32.max), .max] {
            let code = size > volume.layout.largestFile ? EFBIG : ENOSPC
            #expect(#expect(throws: VolumeError.self) { try volume.file(file).resize(to: size) }?.errno == code)
            #expect(throws: VolumeError.self) { try volume.write([1], to: file, at: size) }
            #expect(try volume.freeClusterCount() == free && volume.status(of: file).size == 0)
        }
    }
}
