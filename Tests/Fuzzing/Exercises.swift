import Engine
import Storage

func exerciseDisk(_ disk: any BlockDevice) -> String? {
    _ = try? ForeignContent.name(on: disk)
    for number in [nil] + ((try? PartitionTable(on: disk))?.partitions.prefix(8).map(\.number) ?? []) {
        guard let location = try? VolumeLocation(on: disk, partition: number) else { continue }
        guard location.range.upperBound <= disk.size else { return "a volume lies outside its disk" }
        _ = try? Checker(device: disk.slice(location.range)).check()
    }
    return nil
}

func exerciseVolume(_ device: any BlockDevice) -> String? {
    mend(MemoryDevice(over: device))
    guard (try? Checker(device: device).check()) != nil else { return nil }
    do {
        let report = try Checker(device: device).repair()
        if report.obstacle == "Run the repair again." { return "one repair was not enough: \(report.remaining)" }
        return nil
    } catch {
        return "a volume that could be checked could not be repaired: \(error)"
    }
}
