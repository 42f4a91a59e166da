import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc
import TestSupport
import Testing

/// `SWIFTFAT_SEEDS=100` makes the seeded tests thorough.
let seeds = 1...(getenv("SWIFTFAT_SEEDS").flatMap { Int(String(cString: $0)) } ?? 1)

@Suite struct ModelTests {
    @Test(arguments: VolumeFormat.allCases, [false, true])
    func `Random operations agree with a model, also after reopening`(
        format: VolumeFormat, isSynchronous: Bool
    ) throws {
        for seed in seeds {
            let bench = try Workbench(over: Blank.device(format), seed: seed) { $0.isSynchronous = isSynchronous }
            for step in 1...500 {
                try bench.doSomething(largestWrite: 20_000)
                if step % 37 == 0 { try bench.sync() }
                if step % 100 == 0 { #expect(try bench.agrees()) }
            }
            try bench.close()
            #expect(try LiveVolume(device: bench.device, options: .small).model() == bench.model)
            #expect(try bench.device.fsckComplaints() == [])
            #expect(try Checker(device: bench.device).check().findings.isEmpty)
        }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `Eight threads share a volume with its background threads`(format: VolumeFormat) throws {
        let bench = try Workbench(over: Blank.device(format, kibibytes: format == .fat12 ? 2000 : 8000))
        try bench.volume.startBackgroundWork()
        try bench.put("shared", size: 1)
        let shared = try #require(try bench.volume.lookup(FileName("shared"), in: .root)).status.id
        try bench.volume.open(shared, forWriting: true)
        try bench.volume.file(shared).resize(to: 0)

        let threads = try (1...8).map { seed in
            nonisolated(unsafe) let own = try Workbench(sharing: bench, seed: seed)
            let work: @Sendable () throws -> Void = {
                for step in 1...120 {
                    try own.doSomething(largestWrite: 9000)
                    if step % 40 == seed { try own.volume.sync() }
                    // All write one byte value to the shared file, so any other is another file's.
                    _ = try? own.volume.write([UInt8](repeating: 7, count: 900), to: shared, at: nil)
                    if step % 16 == seed { try own.volume.file(shared).resize(to: 0) }
                    if try own.volume.data(of: shared).contains(where: { $0 != 7 }) {
                        throw VolumeError(EIO, "foreign bytes")
                    }
                    _ = try own.volume.freeClusterCount()
                }
                guard try own.agrees() else { throw VolumeError(EIO, "thread \(seed) differs from its model") }
            }
            return try Job(work)
        }
        for thread in threads { try thread.finish() }
        try bench.close()
        #expect(try bench.device.fsckComplaints() == [])
        #expect(try Checker(device: bench.device).check().findings.isEmpty)
    }
}

/// Work on a thread of its own, whose error reaches the test.
final class Job: @unchecked Sendable {
    private var thread: SystemThread?
    private var error: (any Error)?

    init(_ work: @escaping @Sendable () throws -> Void) throws {
        thread = try SystemThread(name: "job") {
            do { try work() } catch { self.error = error }
        }
    }

    func finish() throws {
        thread?.join()
        if let error { throw error }
    }
}
