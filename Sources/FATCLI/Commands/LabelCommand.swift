import FATSupport

enum LabelCommand: Command {
    private static let new = Argument(
        name: "NEW", kind: .text, help: "The new label, of up to 11 characters; \"\" removes it", isOptional: true)

    static let syntax = Syntax(
        name: "label", summary: "Show or set a volume's label.", arguments: [.source, new],
        options: [.partition, .codePage], details: "Unmount a volume before you set its label.")

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        if let label = call.value(of: new) {
            let (_, volume) = try call.openVolume(.write)
            try volume.setLabel(label)
            try volume.close()
        } else if let label = try call.openVolume(.inspect).volume.label() {
            try Terminal.print(label.printable)
        }
        return .success
    }
}
