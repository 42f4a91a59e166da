extension VolumeError {
    /// The lower modules word their advice for the command line. This is the same advice for a caller of the library.
    private static let remediesForPrograms = [
        "To erase that, add --force.": "To erase that, pass `erasing: true`.",
        "To make an image, give --size.": "To make an image, pass `size:`.",
        "Give it a size with --size.": "Pass `size:`.",
        "Leave out --size.": "Leave out `size:`.",
        "Leave out --partition.": "Leave out `partition:`.",
        "Choose one with --partition.": "Choose one with `partition:`.",
        "`swiftfat format --size SIZE` makes an image.": "`Volume.format` with `size:` makes an image.",
        "`swiftfat format` makes one, erasing what is there.": "`Volume.format` makes one.",
        "Make a GPT with fdisk and format its partition, or use --table none.":
            "Make a GPT with fdisk and format its partition.",
        "Mount it with `-o ro` to copy off what is there.": "Open it with `isReadOnly` to copy off what is there.",
        "Run the command with sudo.": "Run the program as root, or give its user access to the device.",
        damaged("").remedy: repairRemedy,
    ]
    private static let repairRemedy = "Copy your files off, then call `Volume.check` with `repairing: true`."
    /// The reason why a volume is read-only may end in this.
    private static let repairAdvice = ". Run `swiftfat check --repair`."

    /// The error as a caller of the library should see it.
    var forPrograms: Self {
        var error = self
        error.remedy =
            mountPoint == nil ? Self.remediesForPrograms[remedy] ?? remedy : "Use that folder as a HostFolder."
        if kind == .readOnly, context.hasSuffix(Self.repairAdvice) {
            (error.context, error.remedy) = (String(context.dropLast(Self.repairAdvice.count)), Self.repairRemedy)
        }
        return error
    }
}
