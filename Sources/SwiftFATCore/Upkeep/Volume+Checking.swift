import FATDisk
import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

extension Volume {
    private static let progressInterval = Duration.milliseconds(200)

    /// Looks for damage on a volume that is not open. Without `repairing`, it writes nothing.
    ///
    /// A repair first saves what it overwrites in a file in `undoFolder`, by default `swiftfat` in the user's state
    /// folder, where the newest ten are kept. If it cannot, it makes only the repairs that lose nothing.
    /// `progress` gets a phrase for people up to five times a second.
    public static func check(
        _ medium: some MediumConvertible, repairing: Bool = false, codePage: Int = 437, undoFolder: String? = nil,
        progress: @escaping @Sendable (String) -> Void = { _ in }
    ) async throws(VolumeError) -> CheckReport {
        let (medium, codePage) = (medium.asMedium, try CodePage(codePage))
        return try await medium.perform { () throws(VolumeError) in
            let device = try MediumOpener(medium, for: .check(repairing: repairing)).finding().open()
            defer { device.release() }
            var due = Uptime.now + progressInterval
            func checker(of device: any BlockDevice) -> Checker {
                Checker(device: device, codePage: codePage) { phrase in
                    guard Uptime.now >= due else { return }
                    due = Uptime.now + progressInterval
                    progress(phrase)
                }
            }
            do throws(VolumeError) {
                if repairing { return try repair(device, savingIn: undoFolder, with: checker) }
                var report = try checker(of: device).check()
                if let table = device.lostTable { report.add(table, isRepair: false, obstacle: table.obstacle) }
                return report
            } catch {
                // The opener has seen a FAT, so formatting is the last thing to advise.
                guard error.kind == .noVolume else { throw error }
                throw BootInquest.refusal("the boot sector is lost")
            }
        }
    }

    /// Takes back a repair, given the `undoFile` of its report.
    ///
    /// It writes nothing unless this is the same volume, and nothing else has changed it since.
    public static func undoRepair(_ medium: some MediumConvertible, from undoFile: String) async throws(VolumeError) {
        let file = try await blocking { () throws(VolumeError) in
            let descriptor = try Descriptor(path: undoFile, flags: O_RDONLY | O_NONBLOCK)
            return try concerning(undoFile) { () throws(VolumeError) in try UndoFile(reading: descriptor) }
        }
        try await medium.asMedium.perform { () throws(VolumeError) in
            let opener = try MediumOpener(medium.asMedium, for: .check(repairing: true))
            let device = try (file.isOfWholeDisk ? opener : opener.finding()).open()
            defer { device.release() }
            try file.restore(to: device)
            if file.isOfWholeDisk { device.rereadPartitions() }
        }
    }

    private static func repair(
        _ device: ClaimedDevice, savingIn place: String?, with checker: (any BlockDevice) -> Checker
    ) throws(VolumeError) -> CheckReport {
        let table = device.lostTable
        let (disk, start) = table == nil ? (device, 0) : (device.whole ?? device, device.offset)
        var (undo, caution): ((folder: UndoFolder, path: String, journal: UndoJournal)?, String?)
        do {
            let folder = try UndoFolder(place)
            let (path, file) = try folder.makeFile(isOfWholeDisk: table != nil)
            undo = (folder, path, UndoJournal(over: disk, savingTo: file))
        } catch {
            caution =
                "The rest could not be undone, as there is no place for an undo file (\(error.context)). "
                + "Name a folder for it in XDG_STATE_HOME, and repair again."
        }
        defer {
            if let undo {
                if undo.journal.hasChanges { undo.folder.prune(keeping: undo.path) } else { unlink(undo.path) }
            }
        }
        let target = undo?.journal ?? disk
        do throws(VolumeError) {
            var report = try checker(target.slice(Range(start: start, count: device.size))).repair(caution: caution) {
                undo?.journal.watch($0.map { Range(start: start + $0.lowerBound, count: $0.count) })
            }
            if let table {
                let obstacle = table.obstacle ?? (table.overwritesNothing ? nil : caution)
                if obstacle == nil { try table.write(to: target) }
                report.add(table, isRepair: true, obstacle: obstacle)
            }
            try undo?.journal.finish()
            if undo?.journal.hasChanges == true { report.undoFile = undo?.path }
            if table != nil { device.rereadPartitions() }
            return report
        } catch {
            guard let undo, undo.journal.hasChanges else { throw error }
            var failure = error
            failure.context += " (what the repair has overwritten so far is in \(undo.path.printable))"
            throw failure
        }
    }
}
