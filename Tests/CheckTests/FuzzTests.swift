import FATDisk
import FATSupport
import Fuzzing
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

@Test func `The fuzzer's seeds are sound`() throws {
    for seed in Seed.volumes {
        let report = try seed.mutated(by: []).check()
        #expect(report.outcome == .clean && report.fileCount == 5 && report.folderCount == 3)
    }
    #expect(
        try Seed.disks.map { try PartitionTable(on: $0.mutated(by: []))?.partitions.map(\.number) } == [
            [1, 5, 6], [1],
        ])
}

@Test(arguments: 0..<4)
func `Random damage to deleted records breaks no promise of undelete`(number: Int) throws {
    let sound = try Undeleter(device: Seed.deletions[number].mutated(by: []), options: .init())
    #expect(sound.numbers.map { sound.file($0).path }.contains("/photos/A picture with a long name.jpeg"))
    var random = SeededRandom(seed: number)
    for _ in 0..<10 {
        let target = UInt8(Fuzzer.targets.count - Seed.deletions.count + number)
        #expect(Fuzzer.run([target] + random.bytes(8 * (1 + random.below(30)))) == nil)
    }
}

@Test(arguments: 0..<24)
func `After random damage and one repair, the distribution's checker is content`(number: Int) throws {
    var random = SeededRandom(seed: number)
    let patches = random.bytes(8 * (1 + random.below(10)))
    let device = Seed.volumes[number % 4].mutated(by: patches[...])

    #expect(Fuzzer.run([UInt8(number % 4)] + patches) == nil)
    let report = try device.repair()
    #expect(report.outcome != .damaged, "\(report.obstacle ?? "")")
    try withKnownIssue("A bit in which Windows marks an encrypted file is kept, and fsck.vfat objects") {
        try device.expectFsckIsContent()
    } when: {
        number == 12
    }
}

@Test func `A nameless exFAT set just before a false end mark does not hold up the repair`() throws {
    let specimen = try Specimen.furnished(.exfat)
    let item = try specimen.link("/other/again", to: specimen.item("/photos").record.metadata)
    try specimen.add("/other/hidden", size: 10)
    try item.parent.write([UInt8](zeros: slotSize), at: item.slot + 2)
    let device = try specimen.finish()

    #expect(try device.repair().outcome == .repaired)

    #expect(try device.contents().keys.contains("/other/hidden"))
}
