import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// What resizing, defragmenting or sorting has done, or in a dry run would do.
public struct ReshapeReport: Hashable, Codable, Sendable {
    /// The volume's format afterwards.
    public internal(set) var format: VolumeFormat
    /// Its size in bytes before.
    public let oldSize: Int
    /// Its size in bytes afterwards.
    public internal(set) var size: Int
    /// How many files are now in one piece, or how many folders are now in order, that were not.
    public internal(set) var changedCount = 0
    /// About how many bytes that takes moving or writing.
    public internal(set) var movedBytes = 0
    /// Files with the system attribute, whose place a boot loader may know. Resizing lists those that are in its way,
    /// and defragmenting those in pieces that it has left alone.
    public internal(set) var systemFiles: [String] = []
    /// The files that could not be put in one piece, or the folders that could not be sorted.
    public internal(set) var unfinished: [String] = []
}

/// Resizes, defragments or sorts a volume that nothing else is using. Every state on the way is a plain volume.
///
/// It writes nothing until a job has been found possible. After a cut, the same job simply starts again.
package final class Reshaper {
    static let cacheSize = 8 * mebibyte
    /// A cut around a change of the boot sector leaves these, and every job ends by putting them right.
    private static let ownFaults = [FaultKind.badBackup, .wrongFreeCount].map(\.rawValue)

    private let device: any BlockDevice
    private var holdings: Holdings
    private let watcher: Watcher
    private let wipes: Bool
    private let isDryRun: Bool
    private let needsMending: Bool
    private let hasOwnFaults: Bool
    private var report: ReshapeReport

    package var layout: Layout { holdings.layout }

    /// Throws unless the volume is sound, or would be once it is mended. If it `wipes`, no old copy of anything is left.
    package init(on device: any BlockDevice, codePage: CodePage, wipes: Bool, isDryRun: Bool, watcher: Watcher)
        throws(VolumeError)
    {
        (self.device, self.wipes, self.isDryRun, self.watcher) = (device, wipes, isDryRun, watcher)
        let layout = try Layout(probing: device)
        guard !layout.isTransactional, device.sectorSize <= layout.sectorSize else {
            let cause =
                layout.isTransactional ? "this is a TexFAT volume" : "the device's sectors are larger than the volume's"
            throw VolumeError(kind: .unsupported, cause).advising(.moveToNewVolume)
        }
        let view = MemoryDevice(over: device)
        let found = Structures(device: view, layout: layout, cacheSize: Self.cacheSize, codePage: codePage)
        needsMending = try withoutWaiting { () throws(Halt) in
            guard layout.volumeSize <= device.size, try Mending.isDue(on: found) else { return false }
            _ = try Mending(of: found)
            return true
        }
        let check = try Checker(device: view, codePage: codePage).check()
        if let fault = check.findings.first(where: { !$0.isRemark && !Self.ownFaults.contains($0.kind) }) {
            let finding = (fault.path.map { $0.printable + ": " } ?? "") + fault.message
            let error = VolumeError(kind: .damaged, "the volume has errors (\(finding))", remedy: check.obstacle)
            throw check.obstacle == nil ? error.advising(.repair) : error
        }
        hasOwnFaults = check.errorCount > 0
        holdings = try withoutWaiting { () throws(Halt) in try Holdings(found.reloaded()) }
        report = ReshapeReport(format: layout.format, oldSize: layout.volumeSize, size: layout.volumeSize)
    }

    /// `start` is where the volume lies on its disk. Without a `size` it is to become as small as it can.
    package func planResize(to size: Int?, as format: VolumeFormat?, start: Int) throws(VolumeError) -> ResizePlan {
        try withoutWaiting { () throws(Halt) in try ResizePlan(holdings, start: start, size: size, format: format) }
    }

    /// `room` starts where the volume does, and holds it before and after.
    package func resize(by plan: ResizePlan, in room: any BlockDevice) throws(VolumeError) -> (
        report: ReshapeReport, layout: Layout
    ) {
        (report.format, report.movedBytes, report.systemFiles) = (plan.format, plan.byteCount, plan.systemFiles)
        report.size = plan.outlines.last?.volumeSize ?? report.size
        try perform(on: room) { () throws(Halt) in
            var resizer = Resizer(holdings, wipes: wipes, watcher: watcher)
            holdings = try resizer.follow(plan)
        }
        return (report, layout)
    }

    /// Makes one run of each file at or below `path`. A system file is moved only if it is named itself.
    package func defragment(_ path: [String]) throws(VolumeError) -> ReshapeReport {
        guard let top = try find(path) else { return report }
        let pieced = holdings.subtree(of: top).filter { !holdings[$0].isFolder && holdings[$0].runs.count > 1 }
        let left = pieced.filter { holdings[$0].isSystemFile && $0 != top }
        let files = pieced.filter { !holdings[$0].isPinned && (!holdings[$0].isSystemFile || $0 == top) }
        guard files.isEmpty || holdings.space.freeCount >= 2 else {
            throw VolumeError(
                kind: .noSpace, "the volume is full", remedy: "Make some room: the more, the sooner it is done.")
        }
        var housing = Housing(files, in: holdings)
        func takeStock(failed: [Int]) {
            (report.changedCount, report.systemFiles) = (files.count - failed.count, left.map(holdings.path))
            report.unfinished = (failed + pieced.filter { holdings[$0].isPinned }).map(holdings.path)
        }
        takeStock(failed: housing.homeless)
        report.movedBytes = Shuffler.misplacedCount(in: housing.plan, of: holdings) * layout.clusterSize
        return try move { mover throws(Halt) in
            // That moves folders, so the plan is made again.
            while case let straddling = housing.plan.keys.filter({ holdings[$0].isStraddling }), !straddling.isEmpty {
                try FolderSorter(mover: mover).align(straddling)
                housing = Housing(files, in: holdings)
            }
            try Shuffler(mover: mover).arrange(housing.plan)
            takeStock(failed: files.filter { holdings[$0].runs.count > 1 })
        }
    }

    /// Sorts the folder at `path`, and all below it.
    package func sort(_ path: [String], by order: RecordOrder) throws(VolumeError) -> ReshapeReport {
        guard let top = try find(path), holdings[top].isFolder else {
            throw VolumeError(kind: .notAFolder, "this is a file", remedy: "Name its folder.").about(
                path.joined(separator: "/").printable)
        }
        var unsorted: [Int] = []
        try withoutWaiting { () throws(Halt) in
            for folder in holdings.subtree(of: top) where holdings[folder].isFolder {
                let records = try Listing(holdings.slots(of: folder)).records
                let sorted = order.sorted(records, isRoot: folder == Holdings.root)
                guard sorted.map(\.slot) != records.map(\.slot) else { continue }
                if holdings[folder].isPinned {
                    report.unfinished.append(holdings.path(of: folder))
                } else {
                    unsorted.append(folder)
                }
            }
            guard unsorted.first == Holdings.root else { return }
            if layout.rootRegion != nil {
                _ = try FixedRootSort(of: holdings, by: order)
            } else {
                _ = try holdings.structures.layout(as: holdings.structures.outline())
            }
        }
        if let folder = unsorted.first(where: { holdings[$0].clusterCount > holdings.space.freeCount }) {
            throw Mover.noRoom(for: holdings[folder].clusterCount, toCopy: folder, of: holdings)
        }
        report.changedCount = unsorted.count
        report.movedBytes = unsorted.reduce(0) { $0 + holdings[$1].clusterCount } * layout.clusterSize
        return try move { mover throws(Halt) in try FolderSorter(mover: mover).sort(unsorted, by: order) }
    }

    private func find(_ path: [String]) throws(VolumeError) -> Int? {
        do { return try withoutWaiting { () throws(Halt) in try holdings.find(path) } } catch {
            throw error.about(path.joined(separator: "/").printable)
        }
    }

    private func move(_ work: (Mover) throws(Halt) -> Void) throws(VolumeError) -> ReshapeReport {
        try perform(on: device) { () throws(Halt) in
            try Mover(holdings, wipes: wipes, watcher: watcher).settling(work)
        }
        return report
    }

    /// Leaves the view in memory for the device.
    private func perform(on device: any BlockDevice, _ work: () throws(Halt) -> Void) throws(VolumeError) {
        guard !isDryRun else { return }
        watcher.expect(report.movedBytes)
        let metered = MeteredDevice(device)
        try withoutWaiting { () throws(Halt) in
            if needsMending { _ = try Mending(of: holdings.structures.reloaded(on: metered)) }
            holdings.structures = try holdings.structures.reloaded(on: metered)
            try work()
            guard hasOwnFaults || metered.bytesWritten > 0 else { return }
            holdings.header.store(freeCount: holdings.space.freeCount, isRepair: true)
            try holdings.cache.barrier()
            try holdings.header.renewBackup()
            try holdings.cache.barrier()
            try halting(try metered.flush())
        }
    }
}
