import FATSupport
import Glibc

/// The options with which a driver serves its volume. They hold on every folder that shows it.
struct MountTerms: Codable {
    private let words: [String]
    private let group: gid_t
    /// The most that a folder's mode grants, and a file's.
    private let modes: [mode_t]
    /// Nil from a driver that has been running since before an upgrade.
    let isAutomatic: Bool?

    init(_ options: MountOptions) {
        (words, group, modes) = (options.driverWords, options.permissions.group, options.permissions.widestModes)
        isAutomatic = options.isAutomatic
    }

    /// Throws if a mount on these terms would ignore one of the options, or let in more users than they do.
    func requireToSuit(_ options: MountOptions) throws(VolumeError) {
        if let word = options.driverWords.first(where: { !words.contains($0) }) {
            throw VolumeError(
                EBUSY, "it is mounted without \(word.printable), which a second folder cannot add",
                remedy: "Leave that out, or unmount it first.")
        }
        let isWider = zip(modes, options.permissions.widestModes).contains { granted, wanted in
            let forOthers = wanted & 0o007
            let forGroup = group == options.permissions.group ? wanted & 0o070 : forOthers << 3
            return granted & 0o077 & ~(forGroup | forOthers) != 0
        }
        guard isWider else { return }
        let causes = words.filter { ["gid", "umask", "dmask", "fmask"].contains($0.prefix { $0 != "=" }) }
        let same = causes.isEmpty ? "the first mount's umask" : causes.joined(separator: ",").printable
        throw VolumeError(
            EBUSY, "it is mounted with modes that let in more users than was asked for now",
            remedy: "Mount with \(same), or unmount it first.")
    }
}
