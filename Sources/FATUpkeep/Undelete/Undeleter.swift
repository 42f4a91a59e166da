import FATDisk
import FATEngine
import FATFormat
import FATSupport

/// Finds what has been deleted from a volume, and judges it. It only reads.
package final class Undeleter: StructuresUser {
    package struct Options {
        /// Free space is scanned for folders too.
        package var isDeep = false
        package var codePage = CodePage.standard
        package var mapping = NameMapping.plain
        package var zone = Zone.local
        /// Whether a name is one that files have only while they are being written.
        package var isDraft: (FileName) -> Bool = { _ in false }
        /// Called often, and may throw to end the search. A deep scan gives the bytes just passed, and all that it will.
        package var progress: (_ passed: Int, _ total: Int) throws(VolumeError) -> Void = { _, _ in }

        package init() {}
    }

    /// A name in a path, with the time of its file or folder if that is known.
    package typealias Step = (name: FileName, modified: Timestamp?)

    /// What could not be searched.
    package private(set) var failures: [(path: String, error: VolumeError)] = []

    let structures: Structures
    let free: FreeSpace
    let finds = Finds()
    private let mapping: NameMapping
    private var timekeeper: Timekeeper
    /// Finds come folder by folder, or each inside the last.
    private var recentPaths: [Int32: String] = [:]

    package init(device base: any BlockDevice, options: Options) throws(VolumeError) {
        let layout = try Layout(probing: base)
        structures = Structures(
            device: RetryingDevice(base, copies: layout.tables), layout: layout, cacheSize: 8 * mebibyte,
            codePage: options.codePage)
        (mapping, timekeeper) = (options.mapping, Timekeeper(zone: options.zone, format: layout.format))
        let checkpoint = { () throws(VolumeError) in try options.progress(0, 0) }

        let live = try LiveWalk(structures, into: finds, checkpoint: checkpoint)
        free = FreeSpace(structures, owned: live.owned)
        let content = ContentCheck(structures, liveSamples: live.samples)
        var walk = DeletedFolderWalk(finds: finds, structures: structures, free: free, checkpoint: checkpoint)
        if options.isDeep {
            let scan = try FreeSpaceScan(structures, free: free, progress: options.progress)
            if let failure = scan.failure { failures.append(("free space", failure)) }
            walk.scanned = scan.clusters
        }
        try walk.followRecords()
        try walk.adoptScanned()
        failures += live.failures.prefix(100).map {
            ($0.folder == Finds.root ? "/" : path(ofFolder: Int32($0.folder)), $0.error)
        }
        finds.settleTwins(on: structures)

        var locator = Locator(finds, on: structures, free: free, content: content)
        try locator.locateAll(checkpoint: checkpoint)
        let isOverwhelmed = finds.isFull || locator.isExhausted
        if isOverwhelmed {
            failures.append(("/", VolumeError(kind: .tooLarge, "there are more records than can be kept track of")))
        }
        if finds.isTooDeep {
            let finding = "folders that lie more than \(Finds.depthLimit) deep were not searched"
            failures.append(("/", VolumeError(kind: .tooLarge, finding)))
        }
        noteDoubtsOfRecords(
            strayFolders: walk.strayClusters, isIncomplete: isOverwhelmed || finds.isTooDeep || !live.failures.isEmpty,
            isDraft: options.isDraft)
        noteOvertaken(live.order)
    }

    private func noteDoubtsOfRecords(strayFolders: ClusterSet, isIncomplete: Bool, isDraft: (FileName) -> Bool) {
        for index in finds.items.indices where finds.items[index].verdict == .whole {
            let find = finds.items[index]
            if find.runs.contains(where: { strayFolders.overlaps($0) }) {
                finds.items[index].note(.folderInside)
            }
            if find.metadata.isSuperseded { finds.items[index].note(.superseded) }
            if isDraft(find.name) { finds.items[index].note(.unfinished) }
            if find.isStray, !find.isConfirmed { finds.items[index].note(.unconfirmedStray) }
            if isIncomplete { finds.items[index].note(.searchIncomplete) }
        }
    }

    /// Space is handed out from the front, so a file that still starts as it should has not been written over.
    private func noteOvertaken(_ live: WritingOrder) {
        var order = live
        for find in finds.items where find.isDistinct {
            if let start = find.runs.first?.lowerBound { order.note(find.metadata, at: start) }
        }
        let isOvertaken = order.overtaken()
        for index in finds.items.indices where !finds.items[index].isConfirmed {
            let find = finds.items[index]
            if find.runs.contains(where: { isOvertaken(find.metadata, $0.lowerBound) }) {
                finds.items[index].note(.overtaken)
            }
        }
    }

    // MARK: What was found

    /// The numbers by which the finds are known, folder by folder.
    package var numbers: [Int] {
        finds.items.indices.filter { !finds.items[$0].isLeftover }
    }

    package func verdict(on number: Int) -> DeletedFile.Verdict { finds.items[number].verdict }

    package func file(_ number: Int) -> DeletedFile {
        let find = finds.items[number]
        let metadata = find.metadata
        return DeletedFile(
            path: path(of: number), kind: metadata.isFolder ? .folder : .file,
            size: metadata.isFolder ? 0 : metadata.size, modified: timekeeper.time(of: metadata.modified),
            created: time(of: metadata.created), verdict: find.verdict,
            reason: find.doubt?.reason(naming: path(of:)) ?? "nothing speaks against it")
    }

    /// The folders that lead to a find, and then the find. Each name is one component of a path.
    package func steps(to number: Int) -> [Step] {
        let find = finds.items[number]
        return finds.lineage(of: Int(find.folder)).map { (shown($0.name), time(of: $0.modified)) }
            + [(shown(find.name), time(of: find.metadata.modified))]
    }

    /// Those of `paths` that lead to a find, or to a folder that it is in. Any first letter fits one that is lost.
    package func matches(of number: Int, among paths: [[FileName]]) -> [(index: Int, endsThere: Bool)] {
        let (find, upcase) = (finds.items[number], records.upcase)
        let own =
            finds.lineage(of: Int(find.folder)).map { (shown($0.name).units, $0.lacksFirstLetter ? 1 : 0) }
            + [(shown(find.name).units, find.lacksFirstLetter ? 1 : 0)]
        return paths.enumerated().filter { _, names in
            names.count <= own.count
                && zip(names, own).allSatisfy { wanted, step in
                    wanted.units.dropFirst(step.1).elementsEqual(step.0.dropFirst(step.1)) { upcase[$0] == upcase[$1] }
                }
        }.map { ($0, $1.count == own.count) }
    }

    private func time(of stamp: Stamp) -> Timestamp? { stamp == .unset ? nil : timekeeper.time(of: stamp) }
    private func shown(_ name: FileName) -> FileName { mapping.shown(name).asPathComponent }

    private func path(of number: Int) -> String {
        "\(path(ofFolder: finds.items[number].folder))/\(shown(finds.items[number].name))"
    }

    private func path(ofFolder index: Int32) -> String {
        if let path = recentPaths[index] { return path }
        let lineage = finds.lineage(of: Int(index))
        let path =
            lineage.last.flatMap { last in recentPaths[last.parent].map { "\($0)/\(shown(last.name))" } }
            ?? lineage.map { "/\(shown($0.name))" }.joined()
        if recentPaths.count >= 64 { recentPaths.removeAll() }
        recentPaths[index] = path
        return path
    }
}
