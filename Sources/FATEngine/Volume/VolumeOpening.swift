import FATDisk
import FATSupport
import Glibc

/// Looks a volume over, mends it if need be, and decides whether it may be written.
struct VolumeOpening {
    let device: MeteredDevice
    let options: VolumeOptions
    let tree: Tree
    let readOnlyReason: String?
    let wasDirty: Bool

    init(device base: any BlockDevice, options requested: VolumeOptions) throws(VolumeError) {
        let layout = try Layout(probing: base)
        let device = MeteredDevice(RetryingDevice(base, copies: layout.tables))
        func structures(on device: any BlockDevice) throws(VolumeError) -> Structures {
            try Structures(
                device: device, layout: layout, cacheSize: requested.cacheSize / 2, codePage: requested.codePage,
                shortNames: requested.shortNames)
        }
        if layout.volumeSize > base.size, !requested.isReadOnly, !base.isReadOnly {
            throw VolumeError(
                EINVAL, "the volume takes \(layout.volumeSize) bytes, but there are only \(base.size)",
                remedy: Layout(backupOn: base).map { $0.volumeSize <= base.size } == true
                    ? "The backup boot sector fits. \(Self.advice)" : "Mount it with `-o ro` to copy off what is there."
            )
        }

        var current = try structures(on: device)
        var obstacle = Self.obstacle(to: current, on: base)
        let found = (try? current.header.state()) ?? .unknown
        var (state, notebook) = (found, Notebook(current))
        let bearsTraces = notebook.hasNote || (try? current.header.hasMark()) == true
        if state != .clean || bearsTraces, layout.volumeSize <= base.size, current.ledger != nil {
            // Readers deserve a mended view too, so without leave to write we mend a copy in memory.
            let mayWrite = !requested.isReadOnly && obstacle == nil
            if mayWrite || bearsTraces && requested.mendsView {
                let target: any BlockDevice = mayWrite ? device : MemoryDevice(over: device)
                do throws(VolumeError) {
                    let mending = try Mending(of: mayWrite ? current : structures(on: target))
                    if mayWrite { for remark in mending.remarks { requested.log(remark) } }
                    obstacle = obstacle ?? mending.hazard
                } catch {
                    obstacle = obstacle ?? "it could not be mended: \(error.context)"
                }
                current = try structures(on: target)
                (state, notebook) = ((try? current.header.state()) ?? .unknown, Notebook(current))
            }
        }
        if obstacle == nil, !requested.isReadOnly { obstacle = Self.hazardToSystemClusters(current) }

        var options = requested
        options.isReadOnly = requested.isReadOnly || obstacle != nil
        self.device = device
        wasDirty = found == .interruptedHere || found == .dirtyElsewhere
        self.options = options
        readOnlyReason = requested.isReadOnly ? nil : obstacle
        tree = Tree(structures: current, notebook: notebook, options: options, state: state)
    }

    private static let advice = "Run `swiftfat check --repair`."

    private static func obstacle(to structures: Structures, on device: any BlockDevice) -> String? {
        let layout = structures.layout
        if device.isReadOnly { return "the device is write-protected" }
        if device.sectorSize > layout.sectorSize { return "the device's sectors are larger than the volume's" }
        if layout.transactionalIndex != nil { return "this is a TexFAT volume" }
        if layout.isFromBackup {
            return "the boot sector is damaged or unreadable, and its backup is in use. \(advice)"
        }
        if structures.ledger == nil { return "the allocation bitmap is damaged or unreadable. \(advice)" }
        return structures.lacksUpcaseTable ? "the up-case table is damaged or unreadable. \(advice)" : nil
    }

    /// If they are marked free, the first file to be written would overwrite them.
    private static func hazardToSystemClusters(_ structures: Structures) -> String? {
        guard structures.layout.format == .exfat, let ledger = structures.ledger else { return nil }
        do {
            var runs: [Run] = []
            if case .clusters(let extents) = try structures.rootSlots().place { runs = extents.runs }
            for case let file? in [structures.bitmapFile, structures.upcaseFile] {
                runs += try structures.chain(of: file.allocation).extents.runs
            }
            var usedCount = 0
            for run in runs { try ledger.forEachUsed(in: run, cache: structures.cache) { usedCount += $0.count } }
            if usedCount == runs.clusterCount { return nil }
            return "the volume's own structures lie in clusters that are marked free. \(advice)"
        } catch {
            return error.context
        }
    }
}
