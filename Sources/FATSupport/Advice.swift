/// A remedy that names a way to do something, and so reads differently on the command line and in a program.
package struct Advice: Hashable, Sendable {
    package let forCommands: String
    let forPrograms: String

    private init(_ forCommands: String, _ forPrograms: String) {
        (self.forCommands, self.forPrograms) = (forCommands, forPrograms)
    }

    package static let copyOffAndRepair = Self(
        "Copy off the files that can be read, then run `swiftfat check --repair`.",
        "Copy off the files that can be read, then call `Volume.check` with `repairing: true`.")
    package static let repair = Self("Run `swiftfat check --repair`.", "Call `Volume.check` with `repairing: true`.")
    package static let repairUnformatted = Self(
        "Do not format it. Copy it to an image, then run `swiftfat check --repair`.",
        "Do not format it. Copy it to an image, then call `Volume.check` with `repairing: true`.")
    package static let restoreTable = Self(
        "`swiftfat check --repair` puts a lost table back. If there never was one, give --offset.",
        "A check with `repairing: true` puts a lost table back. If there never was one, pass `offset:`.")
    package static let chooseOffset = Self("Name the volume with --offset.", "Name the volume with `offset:`.")
    package static let giveSectorSize = Self("Say which with --sector-size.", "Say which with `sectorSize`.")
    package static let readOnly = Self(
        "Mount it with `-o ro` to copy off what is there.", "Open it with `isReadOnly` to copy off what is there.")
    package static let makeVolume = Self(
        "`swiftfat format` makes one, erasing what is there.", "`Volume.format` makes one.")
    package static let makeImage = Self(
        "`swiftfat format --size SIZE` makes an image.", "`Volume.format` with `size:` makes an image.")
    package static let giveSize = Self("To make an image, give --size.", "To make an image, pass `size:`.")
    package static let omitSize = Self("Leave out --size.", "Leave out `size:`.")
    package static let erase = Self("To erase that, add --force.", "To erase that, pass `erasing: true`.")
    package static let testAnyway = Self(
        "It puts every byte back, but a fake can misplace any write. Copy off what matters, then add --force.",
        "Copy off what matters, then set `isForced`.")
    package static let choosePartition = Self("Choose one with --partition.", "Choose one with `partition:`.")
    package static let omitPartition = Self("Leave out --partition.", "Leave out `partition:`.")
    package static let omitTable = Self("Leave out --table.", "Leave `partitioning` nil.")
    package static let useGPT = Self("Use --table gpt.", "Set `partitioning` to `.gpt`.")
    package static let widenRoot = Self(
        "Give --root-entries with at least that many, or --type fat32.",
        "Set `rootEntries` to at least that many, or choose FAT32.")
    package static let replaceOrKeep = Self(
        "Add --keep-both, or --replace.", "Pass `existing: .keepBoth`, or `.replace`.")
    package static func widen(to type: String) -> Self {
        Self("To go further, add --type \(type).", "To go further, pass `as: .\(type)`.")
    }
    package static let moveToNewVolume = Self(
        "Format a new volume, and copy the files to that.", "Format a new volume, and copy the files to that.")
    package static let nameSize = Self("Give --size.", "Pass a size in bytes.")
    package static let makeRoom = Self(
        "Remove something first, or make the image with --spare.", "Remove something first, or format with `spare`.")
    package static let testCard = Self(
        "The card or its reader may be faulty: try another reader, and `swiftfat test`.",
        "The card or its reader may be faulty: try another reader.")
    package static let removeOldFile = Self(
        "The old file stays until the new one is whole. Remove it first with `swiftfat rm`, or make the image with --spare.",
        "The old file stays until the new one is whole. Remove it first, or format with `spare`.")
    package static let makeParents = Self("Make it first, or add --parents.", "Make it first, or set `makesParents`.")
    package static let refitImage = Self(
        "An image keeps its size. To have it fit the files, add --spare 0, or give --size.",
        "An image keeps its size. To have it fit the files, set `spare` to 0, or set `size`.")
    package static let salvage = Self(
        "`swiftfat get` saves all that can be read.", "`copyOut` saves all that can be read.")
    package static let chooseOldPartition = Self("Choose one with --from-partition.", choosePartition.forPrograms)
    package static let storeLinks = Self(
        "To store links as links, add --mfsymlinks.", "To store links as links, set `storesLinks`.")
    package static let mapNames = Self(
        "Leave out control characters, \" * / : < > ? \\ | and a space at the end, or add --mapposix.",
        "Leave out control characters, \" * / : < > ? \\ | and a space at the end, or set `mapsNames`.")
    package static let becomeRoot = Self(
        "Run the command with sudo.", "Run the program as root, or give its user access to the device.")
    package static let unmount = Self("Unmount it first.", "Use that folder as a HostFolder.")
    package static let unmountToUndelete = Self(
        "Unmount it first: whatever is written to it, even a thumbnail, may overwrite a deleted file.",
        "Have it unmounted first: whatever is written to it may overwrite a deleted file.")
    package static let serve = Self("`swiftfat serve` makes one.", "Start the accessory, or its simulator.")
    package static let listen = Self("`swiftfat serve` simulates one.", serve.forPrograms)
}

extension VolumeError {
    /// The error with `advice` for its remedy, as the command line words it.
    package func advising(_ advice: Advice) -> Self {
        var error = self
        (error.advice, error.remedy) = (advice, advice.forCommands)
        return error
    }

    package var forCommands: Self { worded(by: \.forCommands) }
    package var forPrograms: Self { worded(by: \.forPrograms) }

    private func worded(by wording: (Advice) -> String) -> Self {
        var error = self
        (error.remedy, error.causes) = (advice.map(wording) ?? remedy, causes.map { $0.worded(by: wording) })
        return error
    }
}
