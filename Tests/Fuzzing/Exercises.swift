import FATDisk
import FATEngine
import FATUpkeep

func exerciseDisk(_ disk: any BlockDevice) -> String? {
    _ = try? DeviceContent(of: disk)
    for number in [nil] + ((try? PartitionTable(on: disk))?.partitions.prefix(8).map(\.number) ?? []) {
        guard let location = try? VolumeLocation(on: disk, partition: number) else { continue }
        guard location.range.upperBound <= disk.size else { return "a volume lies outside its disk" }
        _ = try? Checker(device: disk.slice(location.range)).check()
    }
    return nil
}

func exerciseVolume(_ device: any BlockDevice) -> String? {
    let before = contents(of: device)
    let stirred = MemoryDevice(over: device)
    try? LiveVolume(device: stirred, options: .repeatable(isReadOnly: false)).stir()
    guard let verdict = try? Checker(device: device).check() else { return nil }
    do {
        // A stale long name is a mere remark until the file after it goes.
        let isSound = verdict.outcome == .clean && !verdict.findings.contains { $0.kind == "stale-long-name" }
        if isSound, case let after = try Checker(device: stirred).check(), after.outcome != .clean {
            return "use damaged a clean volume: \(after.findings)"
        }
        let report = try Checker(device: device).repair()
        if report.obstacle == Checker.runAgain { return "one repair was not enough: \(report.remaining)" }
    } catch {
        return "a volume that could be checked could not be repaired: \(error)"
    }
    let after = contents(of: device)
    for file in before where file.count >= 512 && file.allSatisfy({ $0 == file[0] && $0 >= UInt8(ascii: "p") }) {
        if !after.contains(where: { $0.count { $0 == file[0] } >= file.count }) { return "the repair lost a file" }
    }
    return nil
}

private func contents(of device: any BlockDevice) -> [[UInt8]] {
    guard let volume = try? LiveVolume(device: device, options: .repeatable(isReadOnly: true)) else { return [] }
    defer { try? volume.close() }
    return volume.contents()
}
