import FATSupport
import FATUpkeep
import FoundationEssentials
import Glibc

/// Where the undo files of the latest repairs are kept, and those of tests that have not ended.
///
/// Only their owner may read them, as they hold names and data.
package struct UndoFolder {
    /// What a file's name starts with.
    package enum Purpose: String {
        case repair = "repair-"
        case test = "test-"
    }

    private static let (keptCount, suffix) = (10, ".undo")

    package let path: String
    private let purpose: Purpose

    /// Without a `path`, it lies in the user's state folder. It knows only the files that are for `purpose`.
    package init(_ path: String?, for purpose: Purpose) throws(VolumeError) {
        func variable(_ name: String) -> String? { SystemFiles.variable(name).flatMap { $0.hasPrefix("/") ? $0 : nil } }
        let state = variable("XDG_STATE_HOME") ?? variable("HOME")?.appendingPathName(".local/state")
        guard let path = path ?? state?.appendingPathName("swiftfat") else {
            throw VolumeError(ENOENT, "neither XDG_STATE_HOME nor HOME names a folder")
        }
        (self.path, self.purpose) = (path, purpose)
    }

    /// Makes the folder if need be, so that it would outlast a power cut.
    package func make() throws(VolumeError) {
        if try Porter.current?.ask(.makeDurableFolder, path) != nil { return }
        for made in try concerning(path, { () throws(VolumeError) in try makeHostFolders(path, mode: 0o700) }) {
            try Descriptor(path: made.appendingPathName(".."), flags: O_RDONLY | O_DIRECTORY).flush()
        }
    }

    /// Whether a path is one that an undo file has.
    package func holds(_ file: String) -> Bool {
        let name = file.lastPathName
        return file == path.appendingPathName(name) && name.hasPrefix(purpose.rawValue) && name.hasSuffix(Self.suffix)
    }

    /// Returns once the file would outlast a power cut.
    func makeFile(isOfWholeDisk: Bool, trial: UndoFile.Trial? = nil) throws(VolumeError) -> (
        path: String, file: UndoFile
    ) {
        try make()
        let now = Timestamp.now
        let time = Date(timeIntervalSince1970: Double(now.seconds)).ISO8601Format(.init(timeSeparator: .omitted))
        let name = "\(purpose.rawValue)\(time)-\(String(hex: now.nanoseconds, digits: 8))\(Self.suffix)"
        let place = path.appendingPathName(name)
        let descriptor = try Descriptor(path: place, flags: O_RDWR | O_CREAT | O_EXCL, mode: 0o600)
        do throws(VolumeError) {
            let file = try UndoFile(creating: descriptor, isOfWholeDisk: isOfWholeDisk, trial: trial)
            try Descriptor(path: path, flags: O_RDONLY | O_DIRECTORY).flush()
            return (place, file)
        } catch {
            SystemFiles.remove(place)
            throw error
        }
    }

    /// The oldest first.
    var files: [String] { SystemFiles.names(in: path).map(path.appendingPathName).filter(holds).sorted() }

    /// Removes all but the newest files. `latest` stays even if the clock has gone back.
    func prune(keeping latest: String) {
        let others = files.filter { $0 != latest }
        for old in others.dropLast(Self.keptCount - 1) { SystemFiles.remove(old) }
    }
}
