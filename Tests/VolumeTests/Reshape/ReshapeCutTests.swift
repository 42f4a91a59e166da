import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// Resizing, defragmenting and sorting, cut at every sector.
struct ReshapeCutTests {
    enum Job: CaseIterable {
        case grow, growByHalf, stretch, shrink, widen, defragment, sort

        func command(for layout: Layout) -> Reshaping? {
            let (format, size) = (layout.format, layout.volumeSize)
            return switch self {
            case .grow: .resize(format == .exfat ? 8 * size : 3 * size)
            case .growByHalf: .resize(size / 2 * 3)
            case .stretch: .resize(size + 4 * kibibyte)
            case .shrink: .resize(size - 4 * kibibyte)
            case .widen:
                format == .fat12
                    ? .resize(2200 * kibibyte, as: .fat16) : format == .fat16 ? .resize(34 * mebibyte, as: .fat32) : nil
            case .defragment: .defragment
            case .sort: .sort()
            }
        }
    }

    /// What is wrong with a volume on which the command has run to its end.
    private func flaw(of device: any BlockDevice, expecting wanted: [Camera.Seen], layout: Layout) throws -> String? {
        let camera = try Camera(on: device)
        if try camera.everything() != wanted { return "the files or their order differ" }
        let found = camera.structures.layout
        if (found.volumeSize, found.tableOffsets.count, found.reservedSize)
            != (layout.volumeSize, layout.tableOffsets.count, layout.reservedSize)
        {
            return "it has \(found)"
        }
        return try Checker(device: device).check().findings.first { !$0.isRemark }.map { "\($0)" }
    }

    /// While the fixed root is sorted, a file may also have a read-only twin.
    private func isWhole(_ seen: [Camera.Seen], as before: [Camera.Seen], allowingTwins: Bool) -> Bool {
        guard !allowingTwins else {
            return before.allSatisfy { old in seen.contains { $0.path == old.path } }
                && seen.allSatisfy { new in before.contains { ($0.path, $0.data) == (new.path, new.data) } }
        }
        return seen.sorted { $0.path < $1.path } == before.sorted { $0.path < $1.path }
    }

    @Test(arguments: Job.allCases, VolumeFormat.allCases)
    func `After any cut, another system reads every file, and the command finishes the job`(
        job: Job, format: VolumeFormat
    )
        throws
    {
        let device = PowerCutDevice(over: try WornCard.device(format))
        let before = try Camera(on: device).everything()
        guard let command = job.command(for: try Layout(probing: device)) else { return }
        try command.run(on: device)
        let (after, layout) = (try Camera(on: device).everything(), try Layout(probing: device))
        #expect(device.sectorsWritten > 0)
        #expect(job == .sort ? isWhole(after, as: before, allowingTwins: false) : after == before)
        #expect(try flaw(of: device, expecting: after, layout: layout) == nil)
        #expect(try device.slice(0..<layout.volumeSize).fsckComplaints() == [])

        var flaws: [String] = []
        try device.forEachSector { cut, flushes in
            let seen = try Camera(on: cut).everything()
            if !isWhole(seen, as: before, allowingTwins: job == .sort && format.hasFixedRoot) {
                flaws.append("after \(flushes) flushes, a file is wrong")
            }
        }
        try device.forEachCut(limit: 3 * seeds.upperBound) { cut, flushes in
            do {
                try command.run(on: cut)
                if let flaw = try flaw(of: cut, expecting: after, layout: layout) {
                    flaws.append("after \(flushes) flushes, \(flaw)")
                }
            } catch {
                flaws.append("after \(flushes) flushes, \(error)")
            }
        }
        #expect(flaws.prefix(3) == [])
    }

    @Test(arguments: [Job.grow, .shrink, .defragment, .sort], VolumeFormat.allCases)
    func `What a second writer does after a cut is kept`(job: Job, format: VolumeFormat) throws {
        let device = PowerCutDevice(over: try WornCard.device(format))
        let command = try #require(job.command(for: Layout(probing: device)))
        try command.run(on: device)
        var (random, flaws) = (SeededRandom(seed: 1), [String]())
        try device.forEachCut(limit: 2 * seeds.upperBound) { cut, flushes in
            let camera = try Camera(on: cut)
            let items = try camera.items()
            // What happens to twins is another matter, with tests of its own.
            guard Set(items.map(\.path)).count == items.count else { return }
            let item = try #require(
                items.filter { $0.record.metadata.size > 0 && !$0.record.metadata.isFolder }.randomElement(
                    using: &random))
            switch random.below(5) {
            case 0: try camera.delete(item)
            case 1: try camera.overwrite(item, with: random.bytes(900))
            case 2: try camera.append(random.bytes(900), to: item)
            case 3: _ = try camera.add(random.bytes(900), as: "NEW", to: item.folder)
            default:
                // In place, and with no clock: neither the FAT nor the record tells.
                let last = try #require(camera.extents(of: item).last)
                try cut.write(random.bytes(512), at: camera.structures.layout.offset(of: last))
            }
            func files() throws -> [String: [UInt8]?] {
                Dictionary(try Camera(on: cut).everything().map { ($0.path, $0.data) }) { first, _ in first }
            }
            let wanted = try files()
            do throws(VolumeError) { try command.run(on: cut) } catch {
                if error.advice != .repair { flaws.append("after \(flushes) flushes, \(error)") }
                _ = try Checker(device: cut).repair()
                try command.run(on: cut)
            }
            if try files().filter({ !$0.key.hasPrefix("/FOUND.") }) != wanted {
                flaws.append("after \(flushes) flushes, a file is wrong")
            }
            flaws += try Checker(device: cut).check().errors.map { "after \(flushes) flushes, \($0)" }
        }
        #expect(flaws.prefix(3) == [])
    }

    @Test(arguments: [Job.grow, .defragment, .sort], [VolumeFormat.fat32, .exfat])
    func `A job that is stopped leaves a clean volume`(job: Job, format: VolumeFormat) throws {
        let base = try WornCard.device(format)
        let (command, before) = (
            try #require(job.command(for: Layout(probing: base))), try Camera(on: base).everything()
        )
        for stop in 1... {
            var steps = 0
            let device = MemoryDevice(over: base)
            let report = try? command.run(on: device) { () throws(VolumeError) in
                steps += 1
                if steps == stop { throw VolumeError(kind: .cancelled) }
            }
            #expect(try isWhole(Camera(on: device).everything(), as: before, allowingTwins: false))
            #expect(try Checker(device: device).check().errors == [])
            guard report == nil, steps == stop else { return #expect(report != nil && stop > 1) }
        }
    }
}
