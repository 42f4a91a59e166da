import FATDisk
import FATEngine
import FATFormat
import FATSupport
import FATUpkeep

/// One check or repair of a volume that has been claimed, and of the table that it may have lost.
struct CheckJob {
    private static let progressInterval = Duration.milliseconds(200)

    let device: ClaimedDevice
    let codePage: CodePage
    var progress: (String) -> Void = { _ in }

    /// With a `meter`, a check reads every file too.
    func run(repairing: Bool = false, undoFolder: String? = nil, surface meter: Meter? = nil) throws(VolumeError)
        -> CheckReport
    {
        do {
            return try repairing ? repair(savingIn: undoFolder) : check(surface: meter)
        } catch {
            // The opener has seen a FAT, so formatting is the last thing to advise.
            throw error.kind == .noVolume ? BootInquest.refusal("the boot sector is lost") : error
        }
    }

    /// Nil unless the volume was found without the table that should list it.
    private var lostTable: LostTable? {
        device.partition == nil ? nil : device.whole.flatMap { try? LostTable(on: $0) }
    }

    private func checker(_ device: any BlockDevice) -> Checker {
        var due = Uptime.now + Self.progressInterval
        return Checker(device: device, codePage: codePage) { phrase in
            guard Uptime.now >= due else { return }
            due = Uptime.now + Self.progressInterval
            progress(phrase)
        }
    }

    private func check(surface meter: Meter?) throws(VolumeError) -> CheckReport {
        if meter != nil { device.forgetHostCache() }
        var report = try checker(device).check(surface: meter?.scanned)
        if let table = lostTable { report.add(table, isRepair: false, obstacle: table.obstacle) }
        return report
    }

    private func repair(savingIn place: String?) throws(VolumeError) -> CheckReport {
        let table = lostTable
        let (disk, start) = table == nil ? (device, 0) : (device.whole ?? device, device.offset)
        var (undo, caution): ((folder: UndoFolder, path: String, journal: UndoJournal)?, String?)
        do {
            let folder = try UndoFolder(place, for: .repair)
            let (path, file) = try folder.makeFile(isOfWholeDisk: table != nil)
            undo = (folder, path, UndoJournal(over: disk, savingTo: file))
        } catch {
            caution =
                "The rest could not be undone, as there is no place for an undo file (\(error.context)). "
                + "Name a folder for it in XDG_STATE_HOME, and repair again."
        }
        defer {
            if let undo {
                if undo.journal.hasChanges {
                    undo.folder.prune(keeping: undo.path)
                } else {
                    SystemFiles.remove(undo.path)
                }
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
