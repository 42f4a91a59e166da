import FATDisk
import FATFormat
import FATSupport
import FATUpkeep
import Glibc

extension Volume {
    /// How a card is tested.
    public struct TestOptions: Sendable {
        /// Also try every sector of the free space.
        public var isFull: Bool
        /// Go ahead although the card holds files, or other data.
        public var isForced: Bool
        /// The character set of FAT's short names, for the paths in the report.
        public var codePage = 437
        /// Where the bytes that the test writes over are kept meanwhile. By default, `swiftfat` in the user's state folder.
        public var undoFolder: String?
        /// Hears of every step, on a thread of the library.
        public var progress: (@Sendable (CopyProgress) -> Void)?
        /// Takes a line if an earlier test is cleared up, or if free space does not suffice. By default, the system log does.
        public var log: (@Sendable (String) -> Void)?
        package var effort = Trial.Effort()

        /// Makes the defaults.
        public init(isFull: Bool = false, isForced: Bool = false) { (self.isFull, self.isForced) = (isFull, isForced) }
    }
}

/// One test of a card, after clearing up any that was cut short.
struct TestJob {
    let medium: Medium
    let options: Volume.TestOptions
    let meter: Meter

    func run() throws(VolumeError) -> TestReport {
        let opener = try MediumOpener(medium, for: .write)
        let disk = opener.file?.node?.disk
        guard disk == nil, medium.partition == nil, medium.offset == nil else {
            throw VolumeError(
                EINVAL, "only a whole card can be tested",
                remedy: disk?.path.map { "Name \($0.printable) instead." } ?? "Name no partition or offset.")
        }
        let device = try opener.open()
        defer { device.release() }
        guard device.size > 0 else { throw VolumeError(EINVAL, "it is empty") }
        let folder = try UndoFolder(options.undoFolder, for: .test)
        try settleEarlierTests(of: device, in: folder)

        let contents = CardContents(of: device, codePage: try CodePage(options.codePage)) {
            do throws(VolumeError) { return try ErasureGuard.content(of: device) } catch {
                return "what cannot be read"
            }
        }
        if let valuables = contents.valuables, !options.isForced {
            throw VolumeError(EEXIST, "it holds \(valuables), and a test writes to it").advising(.testAnyway)
        }
        var (kept, hasWarned): (String?, Bool) = (nil, contents.valuables == nil)
        let trial = Trial(
            of: device, holding: contents, effort: options.effort,
            keeper: { trial throws(VolumeError) in
                let (path, file) = try folder.makeFile(isOfWholeDisk: true, trial: trial)
                kept = path
                return (
                    file,
                    {
                        SystemFiles.remove(path)
                        kept = nil
                    }
                )
            }, watcher: meter.watcher,
            warn: {
                if !hasWarned {
                    log("free space does not suffice, so some sectors in use are borrowed. Leave the card in.")
                }
                hasWarned = true
            })
        do { return try trial.run(isFull: options.isFull) } catch {
            guard let kept else { throw error }
            throw VolumeError(
                kind: error.kind, error.context,
                remedy:
                    "Test it again before any other use: that puts back the bytes that are kept in \(kept.printable).")
        }
    }

    /// Their files are never pruned, as their card may yet come back.
    private func settleEarlierTests(of device: ClaimedDevice, in folder: UndoFolder) throws(VolumeError) {
        for path in folder.files.reversed() {
            guard let file = try? UndoFile(reading: Descriptor(path: path, flags: O_RDONLY | O_NONBLOCK)),
                try concerning(path, { () throws(VolumeError) in try Loan.settle(file, on: device).hasMarks })
            else { continue }
            SystemFiles.remove(path)
            log("an earlier test was cut short, and what it had written over is now back")
        }
    }

    private func log(_ line: String) { (options.log ?? Volume.Options.systemLog)("\(medium.name.printable): \(line)") }
}
