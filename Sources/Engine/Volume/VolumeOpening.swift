import Glibc
import Storage

/// Looks a volume over, mends it if need be, and decides whether it may be written.
struct VolumeOpening {
    let device: MeteredDevice
    let options: VolumeOptions
    let tree: Tree
    let readOnlyReason: String?
    let wasDirty: Bool

    init(device base: any BlockDevice, options requested: VolumeOptions) throws(VolumeError) {
        let layout = try Layout(probing: base)
        let device = MeteredDevice(base)
        func structures(on device: any BlockDevice) throws(VolumeError) -> Structures {
            try Structures(
                device: device, layout: layout, cacheSize: requested.cacheSize / 2, codePage: requested.codePage,
                shortNames: requested.shortNames)
        }
        if layout.volumeSize > base.size, !requested.isReadOnly, !base.isReadOnly {
            throw VolumeError(
                EINVAL, "the volume takes \(layout.volumeSize) bytes, but there are only \(base.size)",
                remedy: "Mount it with `-o ro` to copy off what is there.")
        }

        var current = try structures(on: device)
        var obstacle = Self.obstacle(to: current, on: base)
        let state = try current.header.state()
        var isClean = state == .clean
        if !isClean, layout.volumeSize <= base.size, current.ledger != nil {
            // Readers deserve a mended view too, so without leave to write we mend a copy in memory.
            let mayWrite = !requested.isReadOnly && obstacle == nil
            if !mayWrite { current = try structures(on: MemoryDevice(over: device)) }
            if mayWrite || state == .interruptedHere && requested.mendsView {
                let mending = try Mending.perform(on: current, state: state)
                if mayWrite { for note in mending.notes { requested.log(note) } }
                obstacle = obstacle ?? mending.hazard
                isClean = mending.isClean
                current = try structures(on: current.cache.device)
            }
        }
        if obstacle == nil, !requested.isReadOnly, try Self.hasSystemClustersMarkedFree(current) {
            obstacle = "the volume's own structures lie in clusters that are marked free. \(Self.advice)"
        }

        var options = requested
        options.isReadOnly = requested.isReadOnly || obstacle != nil
        self.device = device
        wasDirty = state == .interruptedHere || state == .dirtyElsewhere
        self.options = options
        readOnlyReason = requested.isReadOnly ? nil : obstacle
        tree = try Tree(structures: current, options: options, isClean: isClean)
    }

    private static let advice = "Run `swiftfat check --repair`."

    private static func obstacle(to structures: Structures, on device: any BlockDevice) -> String? {
        let layout = structures.layout
        if device.isReadOnly { return "the device is write-protected" }
        if device.sectorSize > layout.sectorSize { return "the device's sectors are larger than the volume's" }
        if layout.transactionalIndex != nil { return "this is a TexFAT volume" }
        if layout.isFromBackup { return "the boot sector is damaged, and its backup is in use. \(advice)" }
        if structures.ledger == nil { return "the allocation bitmap is damaged. \(advice)" }
        return structures.lacksUpcaseTable ? "the up-case table is damaged. \(advice)" : nil
    }

    /// The first file to be written would overwrite them.
    private static func hasSystemClustersMarkedFree(_ structures: Structures) throws(VolumeError) -> Bool {
        guard structures.layout.format == .exfat, let ledger = structures.ledger else { return false }
        var runs: [Run] = []
        if case .clusters(let extents) = try structures.rootSlots().place { runs = extents.runs }
        for file in [structures.bitmapFile, structures.upcaseFile].compactMap(\.self) {
            runs += try structures.chain(of: file.allocation).extents.runs
        }
        for run in runs {
            let aligned = Cluster(index: run.lowerBound.index.roundedDown(to: 8))..<run.upperBound
            let bits = try ledger.usage(of: aligned, in: structures.cache)
            if bits.first(false, in: bits.count - run.count..<bits.count) != nil { return true }
        }
        return false
    }
}
