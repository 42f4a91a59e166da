import FATDisk
import FATSupport
import Glibc
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// Records as other systems leave them, and volumes that are extreme or hostile.
@Suite struct RecordTests {
    /// A volume with the file "Some name" in its root, whose record `patch` may change and lengthen.
    private func volume(_ format: VolumeFormat, patch: (inout [UInt8]) -> Void) throws -> PowerCutDevice {
        let bench = try Workbench(over: Blank.device(format))
        try bench.put("Some name", size: 5000)
        try bench.close()
        try editRecord(on: bench.device) { record, _ in patch(&record.bytes) }
        return bench.device
    }

    private func editRecord(on device: any BlockDevice, _ edit: (inout Record, Structures) throws -> Void) throws {
        let structures = try Structures(device: device, layout: Layout(probing: device), cacheSize: 0)
        let root = try structures.rootSlots()
        var found: (slot: Int, record: Record)?
        try root.forEachItem { slot, item in
            if case .record(let record) = item, found == nil { found = (slot, record) }
        }
        var (slot, record) = try #require(found)
        try edit(&record, structures)
        if structures.layout.format == .exfat {
            record.bytes[1] = UInt8(record.slotCount - 1)
            record.bytes[at: 2, as: UInt16.self] = ExFATRecordFormat.checksum(of: record.bytes)
        }
        try root.write(record.bytes, at: slot)
        try structures.cache.barrier()
    }

    private func firstFile(on volume: LiveVolume, named name: String = "Some name") throws -> NodeID {
        try #require(try volume.lookup(FileName(name), in: .root)).status.id
    }

    @Test(arguments: [false, true])
    func `Bytes past ValidDataLength read as zeros, but for the header of an encrypted file`(isEncrypted: Bool) throws {
        let device = try volume(.exfat) { bytes in
            bytes[at: 40, as: UInt64.self] = 0
            if isEncrypted { (bytes[7], bytes[38]) = (0x80, 1) }
        }
        let volume = try LiveVolume(device: device, options: .small)
        let data = try volume.data(of: firstFile(on: volume))
        #expect(data.count == 5000 && data[4096...].allSatisfy { $0 == 0 })
        #expect(data[..<4096].contains { $0 != 0 } == isEncrypted)
    }

    @Test func `A ValidDataLength beyond the size uncovers no old bytes when the file grows`() throws {
        let volume = try LiveVolume(device: volume(.exfat) { $0[at: 40, as: UInt64.self] = 50_000 }, options: .small)
        let file = try firstFile(on: volume)
        try volume.open(file, forWriting: true)
        try volume.file(file).resize(to: 20_000)
        #expect(try volume.data(of: file)[5000...] == [UInt8](zeros: 15_000)[...])
    }

    @Test func `A rename keeps reserved fields and a vendor's entry`() throws {
        let vendor = [0xE0, 0] + [UInt8](repeating: 0x77, count: 30)
        let device = try volume(.exfat) { bytes in
            bytes[30] = 0x55
            bytes += vendor
        }
        let volume = try LiveVolume(device: device, options: .small)
        try volume.rename(FileName("Some name"), in: .root, to: FileName("A name that needs two slots"), in: .root)
        try volume.close()
        try editRecord(on: device) { record, _ in
            #expect(record.slotCount == 5 && record.bytes[30] == 0x55 && Array(record.bytes.suffix(32)) == vendor)
        }
    }

    @Test func `A file with an unknown critical entry may be removed but not changed`() throws {
        let volume = try LiveVolume(device: volume(.exfat) { $0 += [0xC9] + [UInt8](zeros: 31) }, options: .small)
        let file = try firstFile(on: volume)
        #expect(#expect(throws: VolumeError.self) { try volume.open(file, forWriting: true) }?.errno == EPERM)
        #expect(throws: VolumeError.self) { try volume.update(file, with: FileUpdate(attributes: .hidden)) }
        try volume.remove(FileName("Some name"), in: .root, isFolder: false)
        #expect(try volume.model() == Model())
    }

    @Test func `A long name that a DOS rename left behind is not shown, and goes with the file`() throws {
        let device = try volume(.fat16) { $0.put("DOS     TXT".utf8, at: 32) }
        let volume = try LiveVolume(device: device, options: .small)
        #expect(try volume.contents().map(\.item.name) == ["DOS.TXT"])
        try volume.rename(FileName("dos.txt"), in: .root, to: FileName("NEW"), in: .root)
        try volume.close()
        #expect(try device.fsckComplaints() == [])
    }

    @Test func `What lies past a folder's end mark stays hidden as the folder fills`() throws {
        let device = try volume(.fat16) { bytes in
            let ghost = Array("GHOST      ".utf8) + [UInt8](zeros: 21)
            bytes += [UInt8](zeros: 32) + ghost + ghost
        }
        let volume = try LiveVolume(device: device, options: .small)
        _ = try volume.create(FileName("A"), in: .root)
        try volume.close()
        #expect(try LiveVolume(device: device, options: .small).contents().map(\.item.name) == ["Some name", "A"])
    }

    @Test(arguments: [false, true])
    func `A chain that loops gives up the bytes before the loop, and then EIO`(inBothTables: Bool) throws {
        let device = try volume(.fat16) { _ in }
        try editRecord(on: device) { record, structures in
            for base in structures.layout.tableOffsets.prefix(inBothTables ? 2 : 1) {
                try structures.cache.write([2, 0], at: base + 2 * 4)
            }
        }
        let volume = try LiveVolume(device: device, options: .small)
        let file = try firstFile(on: volume)
        if inBothTables {
            #expect(#expect(throws: VolumeError.self) { try volume.data(of: file) }?.errno == EIO)
            try volume.open(file)
            var start = [UInt8](zeros: 3 * 512)
            #expect(try start.withUnsafeMutableBytes { try volume.file(file).read(into: $0, at: 0) } == 3 * 512)
        } else {
            #expect(try volume.data(of: file).count == 5000)
        }
        #expect(#expect(throws: VolumeError.self) { try volume.create(FileName("a"), in: .root) }?.errno == EROFS)
    }

    @Test(arguments: [VolumeFormat.fat32, .exfat])
    func `A folder that holds itself is not endless`(format: VolumeFormat) throws {
        let bench = try Workbench(over: Blank.device(format))
        try bench.create("loop", isFolder: true)
        try bench.close()
        try editRecord(on: bench.device) { record, structures in
            guard case .chain(let root) = structures.layout.root else { return }
            record.metadata.firstCluster = root.number
            structures.records.store(record.metadata, in: &record.bytes)
        }
        #expect(
            #expect(throws: VolumeError.self) { try LiveVolume(device: bench.device, options: .small).contents() }?
                .errno
                == EIO)
    }

    @Test func `Folders nest 10,000 deep`() throws {
        let device = try Blank.device(.exfat, kibibytes: 8192)
        for isWriting in [true, false] {
            let volume = try LiveVolume(device: device, options: .small)
            var folder = NodeID.root
            for _ in 0..<10_000 {
                let entry =
                    try isWriting
                    ? volume.create(FileName("d"), in: folder, attributes: .folder)
                    : volume.lookup(FileName("d"), in: folder)
                volume.forget(folder)
                folder = try #require(entry).status.id
            }
            try volume.close()
        }
        #expect(try Checker(device: device).check().errorCount == 0)
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `Inode numbers survive being forgotten, also after a rename`(format: VolumeFormat) throws {
        let bench = try Workbench(over: Blank.device(format))
        func number(_ path: String) throws -> NodeID { try bench.holding(path) { $0 } }
        try bench.create("stays")
        try bench.create("moves")
        let before = try [number("stays"), number("moves")]
        try bench.rename("moves", to: "moved")
        try bench.sync()
        try bench.create("takes")
        try bench.sync()
        #expect(try [number("stays"), number("moved")] == before)
        #expect(try !before.contains(number("takes")) && number("takes") == number("takes"))
    }
}
