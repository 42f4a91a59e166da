import FATDisk
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// One search for deleted files, from opening the medium to the last file saved.
struct UndeleteJob {
    /// A find that was asked for, and whether by its own path.
    typealias Choice = (number: Int, isNamed: Bool)

    let medium: Medium
    /// Nil if they are only to be listed.
    let folder: String?
    let options: Volume.UndeleteOptions
    let meter: Meter

    func run() throws(VolumeError) -> UndeleteReport {
        let wanted = try options.paths.map { path throws(VolumeError) in
            try concerning(path) { () throws(VolumeError) in try Path(path).names.map(FileName.init) }
        }
        let settings = try settings()
        let device = try open()
        defer { device.release() }
        // A folder that cannot be made should not cost an hour's scan.
        let sink = try folder.map(HostSink.making)
        let undeleter = try concerning(medium.name) { () throws(VolumeError) in
            try Undeleter(device: device, options: settings)
        }

        var problems = undeleter.failures.map { CopyProblem(.unreadable, $0.error, at: $0.path) }
        let (choices, unmatched) = try choose(wanted, among: undeleter)
        for index in unmatched {
            let remedy = options.isDeep ? nil : "A deep search may find more."
            let error = VolumeError(ENOENT, "no deleted file or folder has this path", remedy: remedy)
            problems.append(CopyProblem(.unreadable, error, at: options.paths[index]))
        }
        if let sink { return try save(choices, from: undeleter, in: sink, after: problems) }
        return UndeleteReport(files: try files(choices, of: undeleter), problems: problems)
    }

    private func files(_ choices: [Choice], of undeleter: Undeleter) throws(VolumeError) -> [DeletedFile] {
        try choices.map { choice throws(VolumeError) in
            try meter.cancellation.check()
            return undeleter.file(choice.number)
        }
    }

    /// Verdict by verdict, from the best on, since reading can only lower one.
    private func save(_ choices: [Choice], from undeleter: Undeleter, in sink: HostSink, after earlier: [CopyProblem])
        throws(VolumeError) -> UndeleteReport
    {
        let found = Array(zip(choices, try files(choices, of: undeleter)))
        let saved = found.filter { choice, file in
            guard file.kind == .file else { return file.verdict != .overwritten }
            return (file.verdict != .overwritten || choice.isNamed) && undeleter.hasRemains(choice.number)
        }
        // Several records may have the path that was asked for.
        let savedPaths = Set(saved.lazy.filter(\.0.isNamed).map(\.1.path))
        var (problems, copies) = (earlier, [Int: String]())
        for (choice, file) in found where choice.isNamed && file.kind == .file && !savedPaths.contains(file.path) {
            let error = VolumeError(ENODATA, "there is nothing to save, as \(file.reason.printable)")
            problems.append(CopyProblem(.unreadable, error, at: file.path))
        }
        // Saving counts from 0 again.
        let meter = Meter(self.meter.cancellation, report: options.progress)
        meter.totalBytes = saved.reduce(0) { min($0 + $1.1.size, .max / 4) }
        for verdict in DeletedFile.Verdict.allCases {
            let numbers = saved.map(\.0.number).filter { undeleter.verdict(on: $0) == verdict && copies[$0] == nil }
            guard !numbers.isEmpty, case let source = RemainsSource(numbers, judged: verdict, by: undeleter) else {
                continue
            }
            // The report tells of a new verdict, and of a shortened name.
            problems += try Copier(from: source, to: sink, .salvaging(.keepBoth), meter: meter).copy([source.top])
                .filter { ![VolumeError.changed.errno, ENAMETOOLONG].contains($0.error.errno) }
            [source.top].forEachFile(in: sink.path) { file, path in
                if file.hasArrived { copies[file.token] = path }
                if let error = source.readErrors[file.token] {
                    problems.append(CopyProblem(.unreadable, error, at: file.sourcePath))
                }
            }
        }
        var files = try files(choices, of: undeleter)
        for index in files.indices { files[index].savedAs = copies[choices[index].number] }
        return UndeleteReport(files: files, problems: problems)
    }

    private func settings() throws(VolumeError) -> Undeleter.Options {
        var settings = Undeleter.Options()
        (settings.isDeep, settings.codePage) = (options.isDeep, try CodePage(options.codePage))
        settings.mapping = NameMapping(isMapping: options.mapsNames)
        settings.isDraft = { $0.units.first == FileName.dot && DraftName("\($0)") != nil }
        settings.progress = meter.scanned
        return settings
    }

    private func open() throws(VolumeError) -> ClaimedDevice {
        let opener = try concerning(medium.name) { () throws(VolumeError) in
            try MediumOpener(medium, for: .read).finding()
        }
        if let folder, let place = SystemFiles.status(of: nearestHostPath(to: folder)),
            opener.claim.mounts.contains(where: { $0.device == DeviceNumber(place.st_dev) })
        {
            throw VolumeError(
                EINVAL, "this folder is on the volume itself, where saving would overwrite the deleted files",
                remedy: "Unmount the volume, and save to another disk."
            ).about(folder.printable)
        }
        return try concerning(medium.name) { () throws(VolumeError) in
            do throws(VolumeError) { return try opener.open() } catch {
                guard case .mount = opener.claim.holder else { throw error }
                throw error.advising(.unmountToUndelete)
            }
        }
    }

    private func choose(_ paths: [[FileName]], among undeleter: Undeleter) throws(VolumeError) -> (
        choices: [Choice], unmatched: [Int]
    ) {
        guard !paths.isEmpty else { return (undeleter.numbers.map { ($0, false) }, []) }
        var (choices, unmatched) = ([Choice](), Set(paths.indices.filter { !paths[$0].isEmpty }))
        for number in undeleter.numbers {
            try meter.cancellation.check()
            let matches = undeleter.matches(of: number, among: paths)
            for (index, _) in matches { unmatched.remove(index) }
            if !matches.isEmpty { choices.append((number, matches.contains { $0.endsThere })) }
        }
        return (choices, unmatched.sorted())
    }
}
