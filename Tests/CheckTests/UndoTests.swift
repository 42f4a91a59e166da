import FATDisk
import FATSupport
import Foundation
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

struct UndoTests {
    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    private func journal(over device: any BlockDevice) throws -> UndoJournal {
        let descriptor = try Descriptor(path: scratch["undo"], flags: O_RDWR | O_CREAT | O_TRUNC)
        return UndoJournal(over: device, savingTo: try UndoFile(creating: descriptor, isOfWholeDisk: false))
    }

    private func repair(_ device: any BlockDevice) throws {
        let journal = try journal(over: device)
        #expect(try Checker(device: journal).repair(watch: journal.watch).outcome == .repaired)
        try journal.finish()
    }

    private func undo(_ device: any BlockDevice) throws(VolumeError) {
        try UndoFile(reading: Descriptor(path: scratch["undo"], flags: O_RDONLY)).restore(to: device)
    }

    private func expectSame(
        _ one: any BlockDevice, _ other: any BlockDevice, sourceLocation: SourceLocation = #_sourceLocation
    ) throws {
        let isSame = try one.bytes(in: 0..<one.size)[...].matches(other.bytes(in: 0..<other.size)[...])
        #expect(isSame, sourceLocation: sourceLocation)
    }

    private func damagedCard() throws -> CameraCard {
        let card = try CameraCard(.fat12)
        for table in card.layout.tables { try card.fill(table) }
        return card
    }

    @Test func `Undoing the repair of a FAT that could not be read leaves that blank`() throws {
        let (card, blank) = (try CameraCard(.fat12), try damagedCard())
        let device = WornDevice(over: card.device, unreadable: card.layout.tables)
        try repair(device)
        #expect(try device.contents() == card.contents)

        try undo(device)

        try expectSame(device, blank.device)
    }

    @Test(arguments: Damage.all)
    func `Every repair is undone to the byte`(damage: Damage) throws {
        let specimen = try Specimen.furnished(damage.formats[0])
        try specimen.finish()
        try damage.inflict(specimen)
        try specimen.structures.cache.barrier()
        let device = MemoryDevice(over: specimen.device)

        try repair(device)
        try undo(device)

        try expectSame(device, specimen.device)
    }

    @Test func `A repair that was cut is undone, and so is an undo that was cut`() throws {
        let card = try damagedCard()
        let (repaired, undone) = (PowerCutDevice(over: card.device), MemoryDevice(over: card.device))
        try repair(repaired)
        try undone.write(repaired.bytes(in: 0..<repaired.size), at: 0)
        let undoing = PowerCutDevice(over: undone)
        try undo(undoing)

        for device in [repaired, undoing] {
            try device.forEachCut(limit: 4) { cut, _ in
                try undo(cut)
                try expectSame(cut, card.device)
            }
        }
    }

    @Test func `The file as it is at any failed write takes back all before that`() throws {
        let card = try damagedCard()
        for sector in [0, card.layout.tableOffsets[0], card.layout.tableOffsets[1]] {
            let device = PowerCutDevice(over: card.device)
            device.failWrites(in: Range(start: sector, count: 512))
            _ = try? Checker(device: journal(over: device)).repair()
            device.failWrites(in: 0..<0)
            try scratch.sh("printf 'the torn start of a record' >>undo")

            try undo(device)

            try expectSame(device, card.device)
        }
    }

    @Test func `Nothing reaches the device if the file cannot be written`() throws {
        let device = PowerCutDevice(over: try damagedCard().device)
        let descriptor = try Descriptor(path: scratch["undo"], flags: O_RDWR | O_CREAT)
        let journal = UndoJournal(over: device, savingTo: try UndoFile(creating: descriptor, isOfWholeDisk: false))
        let full = try Descriptor(path: "/dev/full", flags: O_WRONLY)
        #expect(dup2(full.number, descriptor.number) >= 0)

        let error = #expect(throws: VolumeError.self) { try Checker(device: journal).repair() }

        #expect(error?.kind == .noSpace && device.sectorsWritten == 0)
    }

    @Test func `It is refused for another volume, after a change in any folder, and if the file is damaged`() throws {
        let card = try damagedCard()
        try repair(card.device)
        let changed = try Specimen(on: MemoryDevice(over: card.device))
        try changed.change("/DCIM/101CANON/Late/RAW.BIN") { $0.attributes.insert(.hidden) }
        try changed.structures.cache.barrier()

        func expectRefusal(on base: any BlockDevice, _ kind: VolumeError.Kind) {
            let device = PowerCutDevice(over: base)
            #expect(#expect(throws: VolumeError.self) { try undo(device) }?.kind == kind && device.sectorsWritten == 0)
        }
        expectRefusal(on: changed.device, .invalidArgument)
        expectRefusal(on: try CameraCard(.fat16).device, .invalidArgument)
        try scratch.sh("printf xy | dd of=undo bs=1 seek=300 conv=notrunc")
        expectRefusal(on: card.device, .damaged)
    }
}
