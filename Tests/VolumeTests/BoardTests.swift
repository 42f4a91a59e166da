import FATDisk
import FATSupport
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// Boards that pose as sticks.
struct BoardTests {
    /// A mounted board, with one new file that is open for writing.
    private struct Copy {
        let board: MadeUpBoard
        let volume: LiveVolume
        let file: LiveFile
        let firmware: [UInt8]
        let log = Locked<[String]>([])

        init(of size: Int, to sign: String, configure: (inout VolumeOptions) -> Void = { _ in }) throws {
            var (options, random) = (VolumeOptions.small, SeededRandom(seed: size))
            options.board = .recognised(identity: sign == "INFO_UF2.TXT" ? "RPI RP2" : "MBED VFS")
            options.log = { [log] line in log.withLock { $0.append(line) } }
            configure(&options)
            board = try MadeUpBoard(showing: Blank.device(holding: [sign]))
            volume = try LiveVolume(device: board, options: options)
            file = try volume.open(volume.create(FileName("firmware.bin"), in: .root).status.id, forWriting: true)
            firmware = random.bytes(size)
        }

        var paddedFirmware: [UInt8] { firmware + [UInt8](zeros: firmware.count.roundedUp(to: 512) - firmware.count) }

        func write(_ range: Range<Int>) throws {
            try firmware[range].withUnsafeBytes { try file.writeAll($0, at: range.lowerBound) }
        }

        /// As the background thread would, given all the time in the world.
        func pause() throws {
            try volume.lock.monitor.withLock { while let chore = volume.committer.nextStep() { try chore.work() } }
        }

        func close() throws {
            try volume.confirmWrites()
            try file.close(asWriter: true)
            try pause()
        }
    }

    private func board(on device: any BlockDevice, configure: (inout VolumeOptions) -> Void = { _ in }) throws -> Board?
    {
        var options = VolumeOptions.small
        options.board = .recognised()
        configure(&options)
        return try LiveVolume(device: MemoryDevice(over: device), options: options).board
    }

    @Test(
        arguments: [
            ("MBED VFS", "DETAILS.TXT", .daplink), ("MBED DAPLINK VFS", "MICROBIT.HTM", .daplink),
            ("MBED microcontroller", "MBED.HTM", .daplink), ("RPI RP2", "INFO_UF2.TXT", .uf2),
            ("Adafruit nRF UF2", "INFO_UF2.TXT", .uf2), ("", "boot_out.txt", .circuitpython),
            ("Raspberr Pico", "boot_out.txt", .circuitpython), ("MBED Microcontroller", "MBED.HTM", nil),
            ("", "INFO_UF2.TXT", nil), ("Generic Flash Disk", "DETAILS.TXT", nil),
            ("BUFFALO RUF2", "INFO_UF2.TXT", nil),
        ] as [(String, String, Board?)])
    func `A board that takes firmware is known by what its disk reports, and CircuitPython by its file`(
        identity: String, name: String, expected: Board?
    ) throws {
        let device = try Blank.device(holding: [name])
        for style in [ShortNameStyle.mixed, .lower] {
            #expect(
                try board(on: device) { ($0.board, $0.shortNames) = (.recognised(identity: identity), style) }
                    == expected)
        }
    }

    @Test(
        arguments: [("Adafruit Circuit Playgro", .uf2), ("Adafruit", nil), ("SanDisk Ultra", nil)] as [(String, Board?)]
    )
    func `A boot loader's file counts only on the device that it names`(identity: String, expected: Board?) throws {
        let text = "UF2 Bootloader v3.16.0\r\nModel: Adafruit Circuit Playground Express\r\nBoard-ID: SAMD21G18A\r\n"
        let device = try Blank.device(holding: ["INFO_UF2.TXT"], saying: text)
        #expect(try board(on: device) { $0.board = .recognised(identity: identity) } == expected)
    }

    @Test func `The option has the last word, and an image is no board`() throws {
        let device = try Blank.device(holding: ["boot_out.txt"])
        #expect(try board(on: device) { $0.board = .never } == nil)
        #expect(try board(on: device) { $0.board = .always(.uf2) } == .uf2)
        #expect(try board(on: device) { $0.isImage = true } == nil)
    }

    @Test(arguments: [false, true])
    func `Firmware goes out once and in order, and its record last, whatever the pauses and syncs`(isSynchronous: Bool)
        throws
    {
        let copy = try Copy(of: 9001, to: "DETAILS.TXT") { $0.isSynchronous = isSynchronous }
        let before = copy.board.structureSectorCount
        for start in stride(from: 0, to: 9001, by: 1300) {
            let end = min(start + 1300, 9001)
            try copy.write(start..<end)
            try copy.pause()
            if !isSynchronous { try copy.volume.sync() }
            #expect(copy.board.firmware == Array(copy.firmware[..<end.roundedDown(to: 512)]))
        }
        #expect(copy.board.structureSectorCount == before && !copy.volume.activity.isSettled)
        try copy.close()
        #expect(copy.board.firmware == copy.paddedFirmware && copy.board.isInOrder && copy.volume.activity.isSettled)
        let stored = try copy.board.stored()
        #expect(try stored.fsckComplaints() == [])
        #expect(try LiveVolume(device: stored, options: .small).contents().contains { $0.item.data == copy.firmware })
        let notes = copy.board.state.withLock { $0.structureSectors.filter { NotePages.isOurs($0.bytes[...]) } }
        #expect(notes.isEmpty)
    }

    @Test func `A writer that sets the size first, and writes backward, does no harm`() throws {
        let copy = try Copy(of: 20_000, to: "DETAILS.TXT")
        try copy.file.resize(to: 20_000)
        try copy.volume.sync()
        for start in stride(from: 19_000, through: 0, by: -1000) {
            try copy.write(start..<start + 1000)
            try copy.pause()
        }
        try copy.close()
        #expect(copy.board.firmware == copy.paddedFirmware && copy.board.isInOrder)
    }

    @Test func `Firmware that outgrows memory still goes out once and in order`() throws {
        let copy = try Copy(of: 7 * mebibyte + 1, to: "INFO_UF2.TXT")
        for start in stride(from: 0, to: copy.firmware.count, by: 100_001) {
            try copy.write(start..<min(start + 100_001, copy.firmware.count))
        }
        #expect(!copy.board.firmware.isEmpty)
        try copy.close()
        #expect(copy.board.firmware == copy.paddedFirmware && copy.board.isInOrder)
    }

    @Test func `A download that is given up never reaches the board`() throws {
        let copy = try Copy(of: 5000, to: "DETAILS.TXT")
        try copy.write(0..<5000)
        try copy.volume.remove(FileName("firmware.bin"), in: .root, isFolder: false)
        try copy.close()
        try copy.volume.close()
        #expect(copy.board.firmware.isEmpty)
    }

    @Test(arguments: [(other: 100, isSent: false), (other: 5000, isSent: true)])
    func `A file that stays open holds back a smaller one, but not a larger`(other: Int, isSent: Bool) throws {
        let copy = try Copy(of: 700, to: "DETAILS.TXT")
        try copy.write(0..<700)
        let id = try copy.volume.create(FileName("other.hex"), in: .root).status.id
        let file = try copy.volume.open(id, forWriting: true)
        _ = try copy.volume.write([UInt8](zeros: other), to: id, at: 0)
        try file.close(asWriter: true)
        try copy.pause()
        #expect(copy.volume.activity.isSettled == isSent && copy.board.firmware.isEmpty != isSent)
    }

    @Test func `A reader does not hold the firmware back`() throws {
        let copy = try Copy(of: 700, to: "DETAILS.TXT")
        try copy.volume.open(copy.file.id)
        try copy.write(0..<700)
        try copy.close()
        #expect(copy.board.firmware == copy.paddedFirmware)
    }

    @Test func `What the board forgets can be read back after the caches have moved on`() throws {
        let copy = try Copy(of: 5000, to: "INFO_UF2.TXT")
        try copy.write(0..<5000)
        try copy.close()
        let afresh = try LiveVolume(
            device: MemoryDevice(over: copy.volume.tree.structures.cache.device), options: .small)
        #expect(try afresh.contents().contains { $0.item.data == copy.firmware })
    }

    @Test(arguments: ["INFO_UF2.TXT", "DETAILS.TXT"], [false, true])
    func `A board that leaves after the last block is a success`(sign: String, isSynchronous: Bool) throws {
        let copy = try Copy(of: 20 * 512, to: sign) { $0.isSynchronous = isSynchronous }
        copy.board.state.withLock { $0.leavesAfter = 20 }
        for start in [0, 5120] { try copy.write(start..<start + 5120) }
        try copy.volume.sync()
        // As `cp -p` and rsync go on to do.
        try copy.volume.update(copy.file.id, with: FileUpdate(modified: Timestamp(seconds: 1_600_000_000)))
        try copy.close()
        try copy.volume.rename(FileName("firmware.bin"), in: .root, to: FileName("final.uf2"), in: .root)
        try copy.volume.sync()
        #expect(copy.volume.activity.hasBoardLeft == true && copy.volume.activity.failure == nil)
        try copy.volume.close()
        #expect(copy.board.firmware == copy.firmware && copy.log.withLock { $0.last?.contains("has left") == true })
    }

    @Test(arguments: [1, 10, 19], [(false, false), (true, false), (false, true), (true, true)])
    func `A board that leaves before the last block is a failure`(
        taken: Int, manner: (isSynchronous: Bool, swallows: Bool)
    )
        throws
    {
        let copy = try Copy(of: 20 * 512, to: "INFO_UF2.TXT") { $0.isSynchronous = manner.isSynchronous }
        copy.board.state.withLock { ($0.leavesAfter, $0.swallowsWrites) = (taken, manner.swallows) }
        let error = #expect(throws: VolumeError.self) {
            for start in [0, 5120] { try copy.write(start..<start + 5120) }
            try copy.volume.confirmWrites()
        }
        #expect(error?.kind == .inputOutput && error?.context.contains("did not take all") == true)
        #expect(copy.volume.activity.failure != nil && copy.volume.activity.hasBoardLeft == false)
        #expect(throws: VolumeError.self) { try copy.volume.close() }
    }

    @Test func `A second file for a board that has left is a failure`() throws {
        let copy = try Copy(of: 512, to: "INFO_UF2.TXT")
        copy.board.state.withLock { $0.leavesAfter = 1 }
        try copy.write(0..<512)
        try copy.close()
        let second = try copy.volume.create(FileName("second"), in: .root).status.id
        try copy.volume.open(second, forWriting: true)
        _ = try copy.volume.write(copy.firmware, to: second, at: 0)
        #expect(throws: VolumeError.self) { try copy.volume.confirmWrites() }
    }

    @Test(arguments: ["MBED.HTM", "INFO_UF2.TXT"])
    func `A board that refuses the record and stays is a failure`(sign: String) throws {
        let copy = try Copy(of: 512, to: sign)
        copy.board.state.withLock { $0.refusesStructures = true }
        try copy.write(0..<512)
        #expect(throws: VolumeError.self) { try copy.close() }
    }

    @Test func `A stick that is taken for such a board loses no closed file in any cut`() throws {
        let bench = try Workbench(over: furnished(.fat16)) { $0.board = .always(.daplink) }
        for scenario in [Scenario.append, .saveByRename] { try scenario.run(on: bench) }
        try bench.close()
        #expect(try bench.device.fsckComplaints() == [])
        try bench.device.forEachCut(limit: 4) { cut, flushes in
            // With no note, what a cut leaves over waits for a repair.
            let volume = try LiveVolume(device: cut, options: .small)
            #expect(volume.readOnlyReason == nil)
            #expect(try Promise(of: bench, afterFlushes: flushes).breach(in: volume.contents()) == nil)
        }
    }

    @Test(arguments: [VolumeFormat.fat12, .fat32])
    func `CircuitPython's volume is clean once a save is synced, and keeps the promise`(format: VolumeFormat) throws {
        let base = try furnished(format) { try $0.put("boot_out.txt", size: 30) }
        for scenario in [Scenario.append, .saveByRename, .shrinkThenGrow] {
            let bench = try Workbench(over: base) { $0.board = .recognised() }
            try scenario.run(on: bench)
            try bench.sync()
            #expect(try bench.volume.activity.isSettled && bench.device.fsckComplaints() == [])
            #expect(try bench.firstBreach(limit: 4) == nil, "\(scenario)")
        }
    }

    @Test func `With no sync, CircuitPython's clean flag is due with the commit`() throws {
        func dueOfCleanFlag(_ choice: Board.Choice) throws -> Uptime {
            let bench = try Workbench(over: Blank.device(.fat12, holding: ["boot_out.txt"])) { $0.board = choice }
            try bench.put("code.py", size: 10)
            return try bench.volume.lock.monitor.withLock {
                try bench.volume.committer.commit()
                return try #require(bench.volume.committer.nextStep()).due
            }
        }
        let start = Uptime.now
        let (onStick, onBoard) = (try dueOfCleanFlag(.never), try dueOfCleanFlag(.recognised()))
        #expect(onStick >= start + CommitPolicy.stick.rest && onBoard <= Uptime.now + Committer.pause)
    }
}
