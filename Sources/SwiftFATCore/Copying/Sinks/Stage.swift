import CFATLinux
import FATFormat
import FATSupport
import Glibc

/// A hidden folder for a confined command that is to make one name in a folder, and may touch no other there.
///
/// Drafts are written in it, and its porter gives them their names. For the copy of a folder, it gets the name itself.
package struct Stage: Sendable {
    /// It is set before any thread starts.
    package nonisolated(unsafe) static var current: Stage?

    let folder: Descriptor
    let targetName: String
    package let porter: Porter

    package init(keptBy keeper: StageKeeper, in porter: Porter) {
        (folder, targetName, self.porter) = (keeper.stage, keeper.target.lastPathName, porter)
    }

    /// What is allowed is the stage's inode, and on some file systems the new name leads to another.
    func becomeFolder(named name: String) throws(VolumeError) -> Descriptor {
        try porter.ask(.becomeFolder, name)
        return try Descriptor(name: ".", in: folder.number, flags: O_RDONLY)
    }
}

/// What the porter of a ``Stage`` does. The command may have been taken over, so it gets only names like its target's.
package struct StageKeeper {
    package let stage: Descriptor
    private let name = DraftName.make()
    /// The folder that has the stage.
    private let place: Descriptor
    let target: String
    private let makesFolders: Bool

    /// `place` is the target's folder, or if that is still to be made, one that leads to it.
    package init(in place: Descriptor, for target: String, makingFolders: Bool) throws(VolumeError) {
        (self.place, self.target, makesFolders) = (place, target, makingFolders)
        removeAbandonedHostDrafts(in: place.number)
        guard mkdirat(place.number, name, 0o777) == 0 else { throw VolumeError(errno) }
        stage = try Descriptor(name: name, in: place.number, flags: linux_o_path | O_NOFOLLOW)
    }

    package func run(_ errand: Porter.Errand, _ wanted: String, _ details: Message) throws(VolumeError) -> Message {
        guard isLikeTarget(wanted) else { throw VolumeError(EACCES) }
        let (folder, replacing) = (target.pathBeforeName.appendingPathName("."), details[1] == "true")
        let path = folder.appendingPathName(wanted)
        switch errand {
        case .open:
            return Message(file: try Descriptor(name: path, flags: O_RDONLY | O_NOFOLLOW | O_NONBLOCK))
        case .publish where DraftName(details[0]) != nil && !details[0].utf8.contains(UInt8(ascii: "/")):
            try renameOnHost(details[0], in: stage.number, to: path, in: AT_FDCWD, replacing: replacing)
        case .becomeFolder:
            if makesFolders { try makeHostFolders(folder, mode: 0o777) }
            try renameOnHost(name, in: place.number, to: path, in: AT_FDCWD, replacing: false)
        default: throw VolumeError(EACCES)
        }
        let backlog = HostBacklog()
        backlog.note(try Descriptor(name: folder, flags: linux_o_path), on: 0)
        try backlog.flush()
        return Message()
    }

    /// Removes the stage, unless it has become the copy.
    package func tidy() { removeHostDraft(name, in: place.number) }

    /// Itself, or what a copy is called that cannot have that name.
    private func isLikeTarget(_ wanted: String) -> Bool {
        let numbers = [1] + wanted.split { !$0.isNumber }.compactMap { Int($0) }
        let names = numbers.map(FileName(target.lastPathName).numbered)
        let marked = names.flatMap { name in
            numbers.flatMap { [name.marked("partial", $0), name.marked("unsure", $0)] }
        }
        return (names + marked).contains { $0.asPathComponent.utf8.elementsEqual(wanted.utf8) }
    }
}
