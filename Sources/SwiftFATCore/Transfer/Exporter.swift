import FATEngine
import FATFormat
import FATSupport
import Glibc

/// Copies files off a volume. It takes all that can be read, and never passes off a part as the whole.
final class Exporter {
    private(set) var problems: [CopyProblem] = []
    private let volume: Volume
    private let existing: ExistingFiles
    private let meter: Meter
    private let buffer = AlignedBuffer(count: HostReader.pieceSize)
    private var batch = Batch {}
    /// Hashes of the names, each with its folder, that files of this copy have.
    private var claims: Set<Int> = []
    /// For each name that was taken, the number that its last namesake got.
    private var lastNumbers: [Int: Int] = [:]
    private var spellings: [Int: FileName] = [:]
    private var engine: LiveVolume { volume.engine }

    init(from volume: Volume, existing: ExistingFiles = .refuse, meter: Meter) {
        (self.volume, self.existing, self.meter) = (volume, existing, meter)
    }

    /// As `cp -r` does.
    func copy(_ paths: [String], to destination: String, along walk: PathWalk) throws(VolumeError) {
        var sources: [(path: String, entry: FolderEntry)] = []
        for path in paths {
            do { sources.append((path, try walk.entry(at: Path(path)))) } catch { note(.unreadable, error, at: path) }
        }
        if meter.isWatched { for (_, entry) in sources { try measure(entry.status) } }

        if engine.storesLinks { try Self.requireNoLink(at: destination) }
        let old = SystemFiles.status(of: destination)
        let receives = old?.isFolder == true
        guard
            receives
                || paths.count == 1
                    && (destination.utf8.last != UInt8(ascii: "/") || sources.first?.entry.status.isFolder == true)
        else {
            throw VolumeError(old == nil ? ENOENT : ENOTDIR, "there is no such folder", remedy: "Make it first.").about(
                destination.printable)
        }
        if let old, !receives, !old.isRegularFile, let (path, entry) = sources.first {
            let device = try Descriptor(path: destination, flags: O_WRONLY | O_NOCTTY)
            defer { withExtendedLifetime(device) {} }
            return try copy(entry.status, at: path, to: Stream(device.number))
        }
        let place = (SystemFiles.realPath(of: destination) ?? destination).withoutTrailingSlashes
        let parent = receives ? place : place.pathBeforeName
        let folder = try concerning(destination) { () throws(VolumeError) in
            try HostSink(path: parent.isEmpty ? "." : parent, image: volume.image)
        }
        batch = Batch(flush: folder.flush)
        try batch.run { () throws(VolumeError) in
            for (path, entry) in sources {
                // The root has no name, and `folder/.` means what is in it.
                let isContent =
                    receives && (entry.status.id == .root || path.lastPathName == "." && entry.status.isFolder)
                let name = isContent ? nil : receives ? entry.name : FileName(place.lastPathName)
                try copy(entry.status, at: path, as: name, into: folder, along: TreeWalk(engine, meter.cancellation))
            }
        }
    }

    /// Stops at the first byte that cannot be read.
    func copy(_ file: FileStatus, at path: String, to stream: Stream) throws(VolumeError) {
        meter.totalBytes = max(meter.totalBytes, file.size)
        if let loss = try pour(file, at: path, skipping: false, into: stream.write) {
            throw loss.cause.withoutSubject.about(path.printable)
        }
    }

    /// An earlier copy may have made it, and so let a volume choose where this one goes.
    private static func requireNoLink(at destination: String) throws(VolumeError) {
        var status = stat()
        guard lstat(destination, &status) == 0, status.st_mode & S_IFMT == S_IFLNK else { return }
        throw VolumeError(
            ELOOP, "this is a symbolic link",
            remedy: "Remove it, or add a slash to copy into the folder that it leads to."
        ).about(destination.printable)
    }

    private func measure(_ item: FileStatus) throws(VolumeError) {
        func add(_ file: FileStatus) {
            meter.totalBytes += file.isFolder ? 0 : min(file.size, engine.layout.heapSize, .max / 2 - meter.totalBytes)
        }
        guard item.isFolder else { return add(item) }
        _ = try TreeWalk(engine, meter.cancellation).descend(into: item, at: "", recursively: true) { add($1.status) }
    }

    private func copy(
        _ item: FileStatus, at path: String, as name: FileName?, into folder: HostSink, along walk: TreeWalk
    )
        throws(VolumeError)
    {
        try attempt(path) { () throws(VolumeError) in
            if let name, !item.isFolder { return try copyFile(item, at: path, as: name, into: folder) }
            let own = if let name { try makeFolder(name, at: path, in: folder) } else { folder }
            let fault = try walk.forEachEntry(in: item) { entry throws(VolumeError) in
                try copy(
                    entry.status, at: path.appendingPathName("\(entry.name)"), as: entry.name, into: own, along: walk)
            }
            if let fault { note(.unreadable, fault, at: path) }
            if name != nil, item.id != .root { try batch.add(0, in: own) { own.stamp(item.modified) } }
        }
    }

    /// One file's failure ends the copy only if the rest would fail too.
    private func attempt(_ path: String, _ work: () throws(VolumeError) -> Void) throws(VolumeError) {
        do { try work() } catch {
            if [.cancelled, .noSpace, .readOnly, .disconnected, .inputOutput].contains(error.kind) {
                throw error.subject == nil ? error.about(path.printable) : error
            }
            var error = error
            error.context = "cannot make its copy: \(error.context)"
            note(error.kind == .invalidArgument ? .badName : .collision, error, at: path)
        }
    }

    private func makeFolder(_ name: FileName, at path: String, in folder: HostSink) throws(VolumeError) -> HostSink {
        var target = name.fittingHost()
        for number in 1... {
            if !claims.contains(key(target, in: folder)), folder.occupant(of: target)?.isFolder != false { break }
            target = name.marked("duplicate", number)
        }
        noteRenaming(of: name, to: target, at: path)
        return try folder.folder(named: target)
    }

    private func noteRenaming(of name: FileName, to target: FileName, at path: String) {
        guard target != name else { return }
        let isShortened = target == name.fittingHost()
        let finding = "its name is \(isShortened ? "too long" : "taken"), so it is saved as \("\(target)".printable)"
        note(isShortened ? .badName : .collision, VolumeError(isShortened ? ENAMETOOLONG : EEXIST, finding), at: path)
    }

    private func key(_ name: FileName, in folder: HostSink) -> Int {
        var hasher = Hasher()
        hasher.combine(folder.identity)
        hasher.combine(name.asPathComponent)
        return hasher.finalize()
    }

    /// A host that ignores case must not have one file of this copy replace another.
    private func hasNamesake(_ name: FileName, in folder: HostSink) -> Bool {
        guard existing == .replace, case let key = key(FileRules.common.key(of: name), in: folder) else { return false }
        if let first = spellings[key] { return folder.takesForOne(first, name) }
        spellings[key] = name
        return false
    }

    /// Claims the first of a row of names that is free, or has a file that `isSame`.
    private func claim(
        in folder: HostSink, among names: (Int) -> FileName, isSame: (FileName, Occupant) throws(VolumeError) -> Bool
    ) throws(VolumeError) -> (name: FileName, isThere: Bool) {
        let row = key(names(1), in: folder)
        var number = lastNumbers[row] ?? 0
        while true {
            number += 1
            guard case let name = names(number), !claims.contains(key(name, in: folder)) else { continue }
            let old = folder.occupant(of: name)
            if let old, try !isSame(name, old) { continue }
            lastNumbers[row] = number
            claims.insert(key(name, in: folder))
            return (name, old != nil)
        }
    }

    private func copyFile(_ file: FileStatus, at path: String, as name: FileName, into folder: HostSink)
        throws(VolumeError)
    {
        var link: SymbolicLink?
        do { if file.isLink { link = try engine.readLink(file.id) } } catch {
            return note(.unreadable, error, at: path)
        }
        func isSame(_ name: FileName, _ old: Occupant) throws(VolumeError) -> Bool {
            if let link { return old.link == link.target }
            guard old.size == file.size, !old.isSource else { return false }
            return try matches(file, at: path, name, in: folder)
        }
        var (target, isThere, replaces) = (name.fittingHost(), false, false)
        let old = folder.occupant(of: target)
        if old?.isFolder == true || old?.isSource == true || hasNamesake(target, in: folder)
            || !claims.insert(key(target, in: folder)).inserted
        {
            (target, isThere) = try claim(in: folder, among: { name.marked("duplicate", $0) }, isSame: isSame)
            noteRenaming(of: name, to: target, at: path)
        } else if let old {
            if try isSame(target, old) { return }
            switch existing {
            case .refuse: return note(.exists, .anotherFileExists, at: path)
            case .replace: replaces = true
            case .keepBoth: (target, isThere) = try claim(in: folder, among: { name.numbered($0 + 1) }, isSame: isSame)
            }
        } else {
            noteRenaming(of: name, to: target, at: path)
        }
        guard !isThere else { return }

        let draft =
            if let link { try HostSink.Draft(in: folder, link: link) } else {
                try HostSink.Draft(
                    in: folder, isReadOnly: file.attributes.contains(.readOnly), replacing: replaces ? target : nil)
            }
        let loss = link == nil ? try pour(file, at: path, skipping: true, into: draft.write) : nil
        if let loss, loss.savedBytes > 0 {
            let isWhole = loss.savedBytes == file.size
            replaces = false
            target = try claim(
                in: folder, among: { name.marked(isWhole ? "unsure" : "partial", $0) }, isSame: { _, _ in false }
            ).name
            var error = loss.cause.withoutSubject
            error.context +=
                "; \(isWhole ? "" : "\(loss.savedBytes) of ")its \(file.size) bytes are saved in \("\(target)".printable)"
            note(.unreadable, error, at: path)
        } else if let loss {
            note(.unreadable, loss.cause, at: path)
        }
        if loss?.savedBytes != 0 {
            draft.finish(modified: file.modified)
            try batch.add(file.size, in: folder) { [unowned self, target, replaces] () throws(VolumeError) in
                try attempt(path) { () throws(VolumeError) in try draft.publish(as: target, replacing: replaces) }
            }
        }
        if let loss, loss.cause.kind == .disconnected { throw loss.cause }
    }

    private func matches(_ file: FileStatus, at path: String, _ name: FileName, in folder: HostSink)
        throws(VolumeError) -> Bool
    {
        guard let copy = try? folder.open(name) else { return false }
        let other = AlignedBuffer(count: min(file.size, HostReader.pieceSize))
        var offset = 0
        do {
            return try pour(file, at: path, skipping: false) { bytes throws(VolumeError) in
                try copy.read(into: other.bytes.part(from: 0, count: bytes.count), at: offset)
                guard memcmp(bytes.baseAddress!, other.bytes.baseAddress!, bytes.count) == 0 else { throw .changed }
                offset += bytes.count
            } == nil
        } catch {
            if error.kind == .cancelled { throw error } else { return false }
        }
    }

    /// It throws only if `consume` does.
    private func pour(_ status: FileStatus, at path: String, skipping: Bool, into consume: Salvage.Consumer)
        throws(VolumeError) -> (cause: VolumeError, savedBytes: Int)?
    {
        let file: LiveFile
        do { file = try engine.open(status.id) } catch { return (error, 0) }
        defer { try? file.close() }
        let salvage = Salvage(file: file, size: status.size, sectorSize: engine.layout.sectorSize, buffer: buffer.bytes)
        let loss = try salvage.read(skipping: skipping) { bytes throws(VolumeError) in
            try consume(bytes)
            try meter.advance(by: bytes.count, in: path)
        }
        if let loss { return loss }
        do { try volume.eraser.crossLinks.requireNone(in: status.id) } catch { return (error, status.size) }
        return nil
    }

    private func note(_ reason: CopyProblem.Reason, _ error: VolumeError, at path: String) {
        problems.append(CopyProblem(reason, error, at: path))
    }
}

extension VolumeError {
    static let anotherFileExists = Self(EEXIST, "a different file of this name is there").advising(.replaceOrKeep)
}
