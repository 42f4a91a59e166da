/// A remedy that names a way to do something, and so reads differently on the command line and in a program.
package enum Advice: Sendable {
    case copyOffAndRepair, repair, readOnly, makeVolume, makeImage, giveSize, omitSize, erase
    case repairUnformatted, restoreTable, chooseOffset, giveSectorSize
    case choosePartition, omitPartition, omitTable, useGPT, becomeRoot, unmount, serve, listen, widenRoot, makeRoom
    case storeLinks, mapNames, unmountToUndelete
    case replaceOrKeep

    package var forCommands: String { wordings.command }
    package var forPrograms: String { wordings.program }

    private var wordings: (command: String, program: String) {
        switch self {
        case .copyOffAndRepair:
            (
                "Copy off the files that can be read, then run `swiftfat check --repair`.",
                "Copy off the files that can be read, then call `Volume.check` with `repairing: true`."
            )
        case .repair: ("Run `swiftfat check --repair`.", "Call `Volume.check` with `repairing: true`.")
        case .repairUnformatted:
            (
                "Do not format it. Copy it to an image, then run `swiftfat check --repair`.",
                "Do not format it. Copy it to an image, then call `Volume.check` with `repairing: true`."
            )
        case .restoreTable:
            (
                "`swiftfat check --repair` puts a lost table back. If there never was one, give --offset.",
                "A check with `repairing: true` puts a lost table back. If there never was one, pass `offset:`."
            )
        case .chooseOffset: ("Name the volume with --offset.", "Name the volume with `offset:`.")
        case .giveSectorSize: ("Say which with --sector-size.", "Say which with `sectorSize`.")
        case .readOnly:
            ("Mount it with `-o ro` to copy off what is there.", "Open it with `isReadOnly` to copy off what is there.")
        case .makeVolume: ("`swiftfat format` makes one, erasing what is there.", "`Volume.format` makes one.")
        case .makeImage:
            ("`swiftfat format --size SIZE` makes an image.", "`Volume.format` with `size:` makes an image.")
        case .giveSize: ("To make an image, give --size.", "To make an image, pass `size:`.")
        case .omitSize: ("Leave out --size.", "Leave out `size:`.")
        case .erase: ("To erase that, add --force.", "To erase that, pass `erasing: true`.")
        case .choosePartition: ("Choose one with --partition.", "Choose one with `partition:`.")
        case .omitPartition: ("Leave out --partition.", "Leave out `partition:`.")
        case .omitTable: ("Leave out --table.", "Leave `partitioning` nil.")
        case .useGPT: ("Use --table gpt.", "Set `partitioning` to `.gpt`.")
        case .widenRoot:
            (
                "Give --root-entries with at least that many, or --type fat32.",
                "Set `rootEntries` to at least that many, or choose FAT32."
            )
        case .replaceOrKeep:
            ("Add --keep-both, or --replace.", "Pass `existing: .keepBoth`, or `.replace`.")
        case .makeRoom:
            (
                "Remove something first, or make the image with --spare.",
                "Remove something first, or format with `spare`."
            )
        case .storeLinks:
            ("To store links as links, add --mfsymlinks.", "To store links as links, set `storesLinks`.")
        case .mapNames:
            (
                "Leave out control characters, \" * / : < > ? \\ | and a space at the end, or add --mapposix.",
                "Leave out control characters, \" * / : < > ? \\ | and a space at the end, or set `mapsNames`."
            )
        case .becomeRoot:
            ("Run the command with sudo.", "Run the program as root, or give its user access to the device.")
        case .unmount: ("Unmount it first.", "Use that folder as a HostFolder.")
        case .unmountToUndelete:
            (
                "Unmount it first: whatever is written to it, even a thumbnail, may overwrite a deleted file.",
                "Have it unmounted first: whatever is written to it may overwrite a deleted file."
            )
        case .serve: ("`swiftfat serve` makes one.", "Start the accessory, or its simulator.")
        case .listen: ("`swiftfat serve` simulates one.", Self.serve.forPrograms)
        }
    }
}

extension VolumeError {
    /// The error with `advice` for its remedy, as the command line words it.
    package func advising(_ advice: Advice) -> Self {
        var error = self
        (error.advice, error.remedy) = (advice, advice.forCommands)
        return error
    }

    package var forCommands: Self {
        var error = advice.map(advising) ?? self
        error.causes = causes.map(\.forCommands)
        return error
    }

    package var forPrograms: Self {
        var error = self
        error.remedy = advice?.forPrograms ?? remedy
        error.causes = causes.map(\.forPrograms)
        return error
    }
}
