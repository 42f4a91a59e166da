import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

extension Volume {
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
            try checking(medium, repairing: repairing, codePage: codePage, progress: progress) {
                job throws(VolumeError) in
                try repairing ? job.repair(savingIn: undoFolder) : job.check()
            }
        }
    }

    /// Checks a volume that is not open, and reads every file. It writes nothing, and can be cancelled with its task.
    ///
    /// Each file that cannot be read in full is a finding of the kind `unreadable`. The path in `progress` is empty.
    public static func checkSurface(
        _ medium: some MediumConvertible, codePage: Int = 437, progress: (@Sendable (CopyProgress) -> Void)? = nil
    ) async throws(VolumeError) -> CheckReport {
        let (medium, codePage) = (medium.asMedium, try CodePage(codePage))
        return try await medium.perform(reporting: progress) { meter throws(VolumeError) in
            try checking(medium, repairing: false, codePage: codePage, progress: { _ in }) { job throws(VolumeError) in
                try job.check(surface: meter)
            }
        }
    }

    private static func checking(
        _ medium: Medium, repairing: Bool, codePage: CodePage, progress: @escaping (String) -> Void,
        _ work: (CheckJob) throws(VolumeError) -> CheckReport
    ) throws(VolumeError) -> CheckReport {
        let device = try MediumOpener(medium, for: .check(repairing: repairing)).finding().open()
        defer { device.release() }
        do { return try work(CheckJob(device: device, codePage: codePage, progress: progress)) } catch {
            // The opener has seen a FAT, so formatting is the last thing to advise.
            guard error.kind == .noVolume else { throw error }
            throw BootInquest.refusal("the boot sector is lost")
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
}
