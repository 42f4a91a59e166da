import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

@Suite struct NameExchangeTests {
    private static let pairs = [
        ("a", "Second file"), ("a", "e/\(longName)"), ("e/\(longName)", "d/c"), ("d", "e"), ("d/inner", "e"),
        ("a", "d/inner"), ("d/inner", "a"), ("a", "empty"), ("empty", "d/c"), ("d", "empty"),
    ]

    @Test(arguments: VolumeFormat.allCases)
    func `After any cut two names are swapped or not, even with no note`(format: VolumeFormat) throws {
        let base = try furnished(format)
        for (one, other) in Self.pairs {
            let bench = try Workbench(over: base)
            let before = bench.model
            try bench.exchange(one, with: other)
            try bench.close()
            var outcomes: Set<Bool> = []
            try bench.device.forEachCut { cut, flushes in
                let place: Comment = "\(one.prefix(9)) and \(other.prefix(9)), after \(flushes) flushes"
                #expect(Promise(of: bench, afterFlushes: flushes).breach(on: MemoryDevice(over: cut)) == nil, place)
                let found = try contentsMendedWithoutNote(on: cut)
                let model = Model(items: Dictionary(found) { first, _ in first })
                #expect(found.count == before.items.count && (model == before || model == bench.model), place)
                outcomes.insert(model == before)
                let faults = try Survey(Camera(on: cut).structures).faults.map(\.kind)
                #expect(Set(faults).isDisjoint(with: [.twin, .renameMark, .wrongParent, .duplicateName]), place)
            }
            #expect(outcomes.count == 2)
            #expect(try bench.device.fsckComplaints() == [])
        }
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `Two empty files keep one name each after a cut with no note`(format: VolumeFormat) throws {
        let bench = try Workbench(over: furnished(format) { try $0.create("void") })
        let names = bench.model.items.values.map(\.name).sorted()
        try bench.exchange("empty", with: "void")
        #expect(try bench.firstBreach() == nil)
        try bench.device.forEachCut { cut, _ in
            let found = try contentsMendedWithoutNote(on: cut)
            #expect(found.map(\.1.name).sorted() == names)
        }
    }

    @Test(arguments: [VolumeFormat.fat16, .exfat])
    func `Exchanging again and again does not grow the folder`(format: VolumeFormat) throws {
        let bench = try Workbench(over: furnished(format))
        try bench.exchange("d/c", with: "d/inner")
        try bench.sync()
        let free = try bench.volume.freeClusterCount()
        for _ in 1...60 { try bench.exchange("d/c", with: "d/inner") }
        #expect(try bench.agrees())
        #expect(try bench.volume.freeClusterCount() == free)
    }

    @Test func `No cut gives fsck two long names with one alias`() throws {
        let bench = try Workbench(over: furnished(.fat16))
        try bench.exchange("a", with: "e/\(longName)")
        try bench.close()
        try bench.device.forEachFlush { cut throws in
            #expect(try !cut.fsckComplaints().contains { $0.contains("Duplicate directory entry") })
        }
    }

    private func contentsMendedWithoutNote(on cut: any BlockDevice) throws -> [(Int, Model.Item)] {
        Notebook(try Camera(on: cut).structures).erase()
        let volume = try LiveVolume(device: cut, options: .small)
        #expect(volume.readOnlyReason == nil)
        let found = try volume.contents()
        try volume.close()
        return found
    }
}
