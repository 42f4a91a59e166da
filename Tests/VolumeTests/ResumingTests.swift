import FATDisk
import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc
import TestSupport
import Testing

/// A reader that reports a change while a volume is in use.
struct ResumingTests {
    private final class Reader: Sendable {
        /// `refusals` is how many more times it is asked before it admits to the change.
        let slot: Locked<(card: any BlockDevice, stay: Int, refusals: Int)>

        init(_ card: any BlockDevice) { slot = Locked((card, 0, 0)) }

        func report(_ card: any BlockDevice, after refusals: Int = 0) {
            slot.withLock { $0 = (card, $0.stay + 1, refusals) }
        }
    }

    private final class Stay: CardInReader {
        let (sectorSize, isReadOnly, isReaderGone) = (512, false, false)
        let size: Int
        private let reader: Reader
        private let number: Int

        init(in reader: Reader) {
            self.reader = reader
            (size, number) = reader.slot.withLock { ($0.card.size, $0.stay) }
        }

        var successor: (any CardInReader)? {
            let hasChanged = reader.slot.withLock {
                $0.refusals -= 1
                return $0.stay != number && $0.refusals < 0
            }
            return hasChanged ? Stay(in: reader) : nil
        }

        private func card() throws(VolumeError) -> any BlockDevice {
            guard case let slot = reader.slot.withLock({ $0 }), slot.stay == number else { throw VolumeError(EIO) }
            return slot.card
        }

        func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
            try card().read(into: &buffer, at: offset)
        }
        func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) { try card().write(bytes, at: offset) }
        func flush() throws(VolumeError) { try card().flush() }
    }

    enum Change: CaseIterable {
        case otherCard, largerCopy, photoInUnseenFolder, renameInNewFolder, none
    }

    private func mount(_ reader: Reader) throws -> LiveVolume {
        let card = Stay(in: reader)
        let device = ResumingDevice(card, range: 0..<card.size, patience: .seconds(600)) { _ in }
        var options = VolumeOptions.small
        options.card = device
        let volume = try LiveVolume(device: device, options: options)
        volume.completeSums()
        return volume
    }

    private func put(_ name: String, in folder: NodeID = .root, size: Int = 3000, on volume: LiveVolume) throws {
        let id = try volume.create(FileName(name), in: folder).status.id
        let file = try volume.open(id, forWriting: true)
        try [UInt8](repeating: 7, count: size).withUnsafeBytes { try file.writeAll($0, at: nil) }
        try file.close(asWriter: true)
    }

    private func folder(_ name: String, on volume: LiveVolume) throws -> NodeID {
        try (volume.lookup(FileName(name), in: .root) ?? volume.create(FileName(name), in: .root, attributes: .folder))
            .status.id
    }

    /// As a camera does that keeps neither flags nor a free count.
    private func edit(_ card: any BlockDevice, _ work: (LiveVolume) throws -> Void) throws {
        let copy = MemoryDevice(over: card)
        let camera = try LiveVolume(device: copy, options: .small)
        try work(camera)
        try camera.close()
        let start = camera.layout.tables[0].lowerBound
        try card.write(copy.bytes(in: start..<card.size), at: start)
    }

    @Test(arguments: VolumeFormat.allCases, [0, 3])
    func `The same card is used on, however often and late the change is reported`(format: VolumeFormat, delay: Int)
        throws
    {
        let card = try Blank.device(format)
        let reader = Reader(card)
        let volume = try mount(reader)
        for round in 0..<3 {
            reader.report(card, after: delay)
            try put("photo \(round)", in: folder("new \(round)", on: volume), on: volume)
            if round == 1 {
                _ = try volume.remove(FileName("photo 0"), in: folder("new 0", on: volume), isFolder: false)
            }
            try volume.sync()
        }
        reader.report(card, after: delay)
        try volume.close()
        #expect(try LiveVolume(device: card, options: .small).contents().count == 5)
        #expect(try Checker(device: card).check().errors == [])
    }

    @Test(arguments: VolumeFormat.allCases, Change.allCases)
    func `Any other card, and one that was changed meanwhile, is never written to`(format: VolumeFormat, change: Change)
        throws
    {
        var card = try Blank.device(format)
        try edit(card) { try put("old", in: folder("DCIM", on: $0), on: $0) }
        let reader = Reader(card)
        let volume = try mount(reader)
        if change == .renameInNewFolder {
            try put("a", in: folder("new", on: volume), on: volume)
            try volume.sync()
        }
        switch change {
        case .none: break
        case .otherCard: card = try Blank.device(format)
        case .largerCopy:
            let larger = MemoryDevice(size: 2 * card.size)
            try larger.write(card.bytes(in: 0..<card.size), at: 0)
            card = larger
        case .photoInUnseenFolder:
            try edit(card) {
                try put("photo", in: folder("DCIM", on: $0), on: $0)
            }
        case .renameInNewFolder:
            let bytes = try card.bytes(in: 0..<card.size)
            let name = format == .exfat ? [0xC1, 0, 0x61, 0, 0, 0] : Array("A          ".utf8)
            let record = try #require(
                stride(from: 0, to: bytes.count, by: 32).first { bytes[$0...].starts(with: name) })
            var sector = Array(bytes[Range(start: record.roundedDown(to: 512), count: 512)])
            sector[record % 512 + 2] += 1
            try card.write(sector, at: record.roundedDown(to: 512))
        }
        let before = try card.bytes(in: 0..<card.size)
        reader.report(card)
        let isAccepted = (try? put("late", on: volume)) != nil && (try? volume.sync()) != nil
        try? volume.close()
        #expect(isAccepted == (change == .none))
        #expect(try card.bytes(in: 0..<card.size).elementsEqual(before) == (change != .none))
    }

    @Test(arguments: VolumeFormat.allCases)
    func `Bytes that a logger without a clock has overwritten meanwhile are read anew`(format: VolumeFormat) throws {
        let card = try Blank.device(format)
        // Its start is read along with the folder before it, and so has sums.
        let far = 100 * kibibyte
        try edit(card) { try put("log", size: far + 512, on: $0) }
        let reader = Reader(card)
        let volume = try mount(reader)
        let id = try #require(try volume.lookup(FileName("log"), in: .root)).status.id
        func farByte() throws -> (value: UInt8, place: Int) {
            let file = try volume.open(id)
            defer { try? file.close() }
            var value: UInt8 = 0
            _ = try withUnsafeMutableBytes(of: &value) { try file.read(into: $0, at: far) }
            return (value, try #require(try file.place(of: 1, at: far)))
        }
        for value: UInt8 in [8, 9] {
            try card.write([UInt8](repeating: value, count: 512), at: farByte().place)
            #expect(try farByte().value == value - 1, "it is not cached, so this shows nothing")
            reader.report(card)
            #expect(try farByte().value == value)
        }

        let (place, file) = (try farByte().place, try volume.open(id, forWriting: true))
        try card.write([UInt8](repeating: 10, count: 512), at: place)
        reader.report(card)
        try [UInt8(11)].withUnsafeBytes { try file.writeAll($0, at: far) }
        try volume.sync()
        #expect(try card.bytes(in: place..<place + 2) == [11, 10])
    }

    @Test(arguments: [true, false])
    func `File data that was not flushed may be gone, which ends the use of the card`(isFlushed: Bool) throws {
        let card = MemoryDevice(size: mebibyte)
        let reader = Reader(card)
        let device = ResumingDevice(Stay(in: reader), range: 0..<card.size) { _ in }
        device.sums.complete()
        try device.write([UInt8](zeros: 512), at: 4096)
        if isFlushed { try device.flush() }
        reader.report(card)
        #expect(((try? device.flush()) != nil) == isFlushed)
    }
}
