import FATSupport

enum HelpCommand: Command {
    private static let topic = Argument(
        name: "COMMAND", kind: .command, help: "The command to explain", isOptional: true)

    static let syntax = Syntax(name: "help", summary: "Explain a command.", arguments: [topic])

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        if let name = call.value(of: topic) {
            try Terminal.print(Help.page(for: Program.command(named: name).syntax))
        } else {
            try Terminal.print(Help.overview)
        }
        return .success
    }
}
