import FATAutomount
import FATSupport

enum ConfigCommand: Command {
    private static let file = Argument(
        name: "FILE", kind: .file, help: "The file to read (default: \(Configuration.standardPath))", isOptional: true)

    static let syntax = Syntax(
        name: "config", summary: "Check the automount settings, and show them as understood.", arguments: [file],
        details: """
            The file is optional, and is read at each plug-in. While it has an error, nothing is automounted. Lines \
            before the first section are for all volumes. A serial's section counts for more than a label's.

            Keys:
              root      The folder in which volumes get their folders (default: /media)
              options   Mount options, which add to those of wider sections
              run       A shell command that root runs after mounting. It is given
                        $SWIFTFAT_FOLDER, _DEVICE, _LABEL, _SERIAL and _OWNER.
              exclude   yes leaves the volume alone

            Example:
              options = flush
              [label CAMERA]
              options = ro
              run = rsync -rt "$SWIFTFAT_FOLDER/DCIM/" /srv/photos
              [serial 1234-ABCD]
              exclude = yes
            """)

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        try Terminal.print(Configuration(contentsOf: call.value(of: file)).description)
        return .success
    }
}
