import FATDisk
import FATEngine
import FATFormat
import FATSupport

extension LiveVolume {
    /// Looks a volume over, mends it if need be, and decides whether it may be written.
    package convenience init(device base: any BlockDevice, options: VolumeOptions = VolumeOptions()) throws(VolumeError)
    {
        let layout = try Layout(probing: base)
        let device = MeteredDevice(RetryingDevice(base, copies: layout.tables))
        func structures(on device: any BlockDevice) -> Structures {
            Structures(
                device: device, layout: layout, cacheSize: options.cacheSize / 2, codePage: options.codePage,
                shortNames: options.shortNames)
        }
        if layout.volumeSize > base.size, !options.isReadOnly, !base.isReadOnly {
            let backupFits = Layout(backupOn: base).map { $0.volumeSize <= base.size } == true
            throw VolumeError(
                kind: .invalidArgument,
                "the volume takes \(layout.volumeSize) bytes, but there are only \(base.size)"
                    + (backupFits ? ". The backup boot sector fits" : "")
            ).advising(backupFits ? .repair : .readOnly)
        }

        let watched = options.card?.sums.watching(device) ?? device
        var current = structures(on: watched)
        let board = Board(of: current, options: options)
        // A board that restarts may look the same, and yet has forgotten what it was sent.
        if board != nil { options.card?.sums.abandon() }
        if let board, !options.isReadOnly, !base.isReadOnly { options.log(board.greeting) }
        var (obstacle, notebook) = (current.obstacleToWriting, Notebook(current))
        let state = (try? current.header.state()) ?? .unknown
        let bearsTraces = notebook.hasNote || (try? current.header.hasMark()) == true
        // The flags of a made-up volume mean nothing, and its faults cannot be repaired.
        if state != .clean && board?.takesFirmware != true || bearsTraces, layout.volumeSize <= base.size,
            current.ledger != nil
        {
            // Readers deserve a mended view too, so without leave to write we mend a copy in memory.
            let mayWrite = !options.isReadOnly && obstacle == nil
            if mayWrite || bearsTraces && options.mendsView {
                let target: any BlockDevice = mayWrite ? watched : MemoryDevice(over: watched)
                do throws(VolumeError) {
                    let mending = try withoutWaiting { () throws(Halt) in
                        try Mending(of: mayWrite ? current : structures(on: target))
                    }
                    if mayWrite { mending.remarks.forEach(options.log) }
                    if mayWrite, mending.leavesFaults, mending.hazard == nil { options.alert(.needsRepair) }
                    obstacle = obstacle ?? mending.hazard.map { .obstacle($0).advising(.repair) }
                } catch {
                    obstacle = obstacle ?? .obstacle("it could not be mended: \(error.context)")
                }
                current = structures(on: target)
                notebook = Notebook(current)
            }
        }
        if obstacle == nil, !options.isReadOnly { obstacle = current.hazardToSystemClusters }
        var granted = options
        granted.isReadOnly = options.isReadOnly || obstacle != nil
        let policy: CommitPolicy =
            board.map { .board($0, on: device, layout: layout, options: granted) }
            ?? (options.isImage ? .image(trustingHost: options.trustsHost) : .stick)
        self.init(
            policy.structuresDevice.map(structures) ?? current, on: device, notebook: notebook,
            options: options, policy: policy, board: board, obstacle: obstacle,
            wasDirty: state == .interruptedHere || state == .dirtyElsewhere)
    }
}

extension VolumeError {
    fileprivate static func obstacle(_ reason: String) -> Self { Self(kind: .readOnly, reason) }
}

extension Structures {
    fileprivate var obstacleToWriting: VolumeError? {
        if cache.device.isReadOnly { return .obstacle("the device is write-protected") }
        if cache.device.sectorSize > layout.sectorSize {
            return .obstacle("the device's sectors are larger than the volume's")
        }
        if layout.isTransactional { return .obstacle("this is a TexFAT volume") }
        if layout.isFromBackup {
            return .obstacle("the boot sector is damaged or unreadable").advising(.repair)
        }
        guard ledger == nil || lacksUpcaseTable else { return nil }
        let part = ledger == nil ? "allocation bitmap" : "up-case table"
        guard systemFileFailure != nil else { return .obstacle("the \(part) is damaged").advising(.repair) }
        return VolumeError(
            kind: .readOnly, "the \(part) cannot be read",
            remedy: "The device is failing: copy your files off, or copy it to an image with ddrescue.")
    }

    /// If they are marked free, the first file to be written would overwrite them.
    fileprivate var hazardToSystemClusters: VolumeError? {
        guard let ledger, ledger.bitmap != nil else { return nil }
        do {
            return try withoutWaiting { () throws(Halt) in
                for allocation in systemAllocations {
                    for run in try chain(of: allocation).extents.runs where try ledger.usedRuns(in: run) != [run] {
                        return .obstacle("the volume's own structures lie in clusters that are marked free").advising(
                            .repair)
                    }
                }
                return nil
            }
        } catch {
            return .obstacle(error.context)
        }
    }
}
