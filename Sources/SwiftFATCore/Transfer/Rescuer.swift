import FATFormat
import FATSupport
import FATUpkeep
import Glibc

/// Saves deleted files in a folder of this machine, each under its verdict. It replaces nothing.
final class Rescuer {
    private typealias Folder = (output: HostSink, path: String)

    private(set) var problems: [CopyProblem] = []
    private let top: Folder
    private let meter: Meter
    /// For each name that was taken, the number that its last namesake got.
    private var lastNumbers: [[UInt8]: Int] = [:]
    /// The folders that were made here, which may be given their times.
    private var made: Set<FileIdentity> = []
    /// The folders that were used last, by their paths.
    private var opened: [ContiguousArray<CChar>: HostSink] = [:]

    init(into path: String, meter: Meter) throws(VolumeError) {
        self.meter = meter
        top = try concerning(path) { () throws(VolumeError) in
            let ends = path.utf8.indices.dropFirst().filter { path.utf8[$0] == UInt8(ascii: "/") } + [path.endIndex]
            for part in ends.map({ String(decoding: path.utf8[..<$0], as: UTF8.self) })
            where SystemFiles.status(of: part) == nil && mkdir(part, 0o777) != 0 {
                throw .system("cannot make the folder")
            }
            guard access(path, W_OK) == 0 else { throw .system("cannot save in this folder") }
            return (try HostSink(path: path, image: nil), path)
        }
    }

    func save(_ found: [DeletedFile], _ choices: [UndeleteJob.Choice], from undeleter: Undeleter) throws(VolumeError)
        -> [DeletedFile]
    {
        var files = found
        let saved = files.indices.filter { index in
            let (file, choice) = (files[index], choices[index])
            guard file.kind == .file else { return file.verdict != .overwritten }
            return (file.verdict != .overwritten || choice.isNamed) && undeleter.hasRemains(choice.number)
        }
        // Several records may have the path that was asked for.
        let savedPaths = Set(saved.lazy.filter { choices[$0].isNamed }.map { files[$0].path })
        for (choice, file) in zip(choices, files)
        where choice.isNamed && file.kind == .file && !savedPaths.contains(file.path) {
            let error = VolumeError(ENODATA, "there is nothing to save, as \(file.reason.printable)")
            problems.append(CopyProblem(.unreadable, error, at: file.path))
        }
        meter.totalBytes = saved.reduce(0) { min($0 + files[$1].size, .max / 2) }
        let batch = Batch(flush: top.output.flush)
        try batch.run { () throws(VolumeError) in
            for index in saved {
                let (number, file) = (choices[index].number, files[index])
                try attempt(file.path) { () throws(VolumeError) in
                    // A file's verdict is final only once it has been read.
                    let draft = file.kind == .file ? try draft(of: number, at: file.path, from: undeleter) : nil
                    try batch.add(file.size, in: top.output) { [self] () throws(VolumeError) in
                        try attempt(file.path) { () throws(VolumeError) in
                            files[index] = try publish(draft, of: number, from: undeleter)
                        }
                    }
                }
            }
        }
        return files
    }

    private func attempt(_ path: String, _ work: () throws(VolumeError) -> Void) throws(VolumeError) {
        do { try work() } catch {
            if [.cancelled, .noSpace, .readOnly, .disconnected, .inputOutput].contains(error.kind) {
                throw error.subject == nil ? error.about(path.printable) : error
            }
            var error = error
            error.context = "cannot make its copy: \(error.context)"
            problems.append(CopyProblem(error.kind == .invalidArgument ? .badName : .collision, error, at: path))
        }
    }

    private func draft(of number: Int, at path: String, from undeleter: Undeleter) throws(VolumeError) -> HostSink.Draft
    {
        let draft = try HostSink.Draft(in: top.output, isReadOnly: false, replacing: nil)
        let failure = try undeleter.read(number) { bytes throws(VolumeError) in
            try draft.write(bytes)
            try meter.advance(by: bytes.count, in: path)
        }
        if let failure { problems.append(CopyProblem(.unreadable, failure, at: path)) }
        draft.finish(modified: undeleter.file(number).modified)
        return draft
    }

    /// Without a draft, it is a folder.
    private func publish(_ draft: HostSink.Draft?, of number: Int, from undeleter: Undeleter) throws(VolumeError)
        -> DeletedFile
    {
        var (file, steps) = (undeleter.file(number), undeleter.steps(to: number)[...])
        let name = draft == nil ? nil : steps.removeLast().name.asUnicode
        file.savedAs = try within(steps, under: file.verdict) { folder throws(VolumeError) -> String? in
            guard let draft, let name else { return nil }
            let key = Array(folder.path.utf8) + [0] + name.utf8
            var count = lastNumbers[key] ?? 1
            while folder.output.occupant(of: name.numbered(count)) != nil { count += 1 }
            try draft.publish(as: name.numbered(count), in: folder.output, replacing: false)
            if count > 1 { lastNumbers[key] = count }
            return folder.path.appendingPathName("\(name.numbered(count))")
        }
        return file
    }

    /// Makes the folders on the way, and gives those their times once `body` has changed the last.
    private func within<Value>(
        _ steps: ArraySlice<Undeleter.Step>, under verdict: DeletedFile.Verdict,
        _ body: (Folder) throws(VolumeError) -> Value
    ) throws(VolumeError) -> Value {
        var (folder, modified) = (top, nil as Timestamp?)
        defer { if let modified { folder.output.stamp(modified) } }
        for step in [(FileName(verdict.rawValue), nil)] + steps {
            // A file or a link may have the name.
            let name = (1...).lazy.map(step.name.asUnicode.numbered).first {
                folder.output.occupant(of: $0)?.isFolder != false
            }!
            let isNew = folder.output.occupant(of: name) == nil
            let inner =
                if let known = opened[folder.path.appendingPathName("\(name)").utf8CString] { known } else {
                    try folder.output.folder(named: name)
                }
            if opened.count >= 64 {
                try top.output.flush()
                opened = [:]
            }
            opened[folder.path.appendingPathName("\(name)").utf8CString] = inner
            if isNew, let modified { folder.output.stamp(modified) }
            let identity = inner.identity
            if isNew { made.insert(identity) }
            (folder, modified) = (
                (inner, folder.path.appendingPathName("\(name)")), made.contains(identity) ? step.modified : nil
            )
        }
        return try body(folder)
    }
}

extension FileName {
    /// A lone surrogate is replaced, so that the path which is reported leads to the file.
    fileprivate var asUnicode: FileName { FileName("\(self)") }
}
