import FATSupport
import FATUpkeep
import FoundationEssentials
import Glibc

/// Where the undo files of the latest repairs are kept, and those of tests that have not ended.
///
/// Only their owner may read them, as they hold names and data.
package struct UndoFolder {
    private static let keptCount = 10
    private static let (prefix, testPrefix, suffix) = ("repair-", "test-", ".undo")

    package let path: String

    /// Without a `path`, it lies in the user's state folder.
    package init(_ path: String?) throws(VolumeError) {
        func variable(_ name: String) -> String? { SystemFiles.variable(name).flatMap { $0.hasPrefix("/") ? $0 : nil } }
        let state = variable("XDG_STATE_HOME") ?? variable("HOME")?.appendingPathName(".local/state")
        guard let path = path ?? state?.appendingPathName("swiftfat") else {
            throw VolumeError(ENOENT, "neither XDG_STATE_HOME nor HOME names a folder")
        }
        self.path = path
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
        file == path.appendingPathName(file.lastPathName) && file.hasSuffix(Self.suffix)
    }

    /// Returns once the file would outlast a power cut.
    func makeFile(isOfWholeDisk: Bool, trial: UndoFile.Trial? = nil) throws(VolumeError) -> (
        path: String, file: UndoFile
    ) {
        try make()
        let now = Timestamp.now
        let time = Date(timeIntervalSince1970: Double(now.seconds)).ISO8601Format(.init(timeSeparator: .omitted))
        let prefix = trial == nil ? Self.prefix : Self.testPrefix
        let name = "\(prefix)\(time)-\(String(hex: now.nanoseconds, digits: 8))\(Self.suffix)"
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

    /// The newest first. They are never pruned, as their card may yet come back.
    var filesOfTests: [String] { files(startingWith: Self.testPrefix).reversed() }

    private func files(startingWith prefix: String) -> [String] {
        SystemFiles.names(in: path).filter { $0.hasPrefix(prefix) && $0.hasSuffix(Self.suffix) }.sorted()
            .map(path.appendingPathName)
    }

    /// Removes all but the newest files. `latest` stays even if the clock has gone back.
    func prune(keeping latest: String) {
        let others = files(startingWith: Self.prefix).filter { $0 != latest }
        for old in others.dropLast(Self.keptCount - 1) { SystemFiles.remove(old) }
    }
}
