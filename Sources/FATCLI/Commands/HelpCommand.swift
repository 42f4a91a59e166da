import FATSupport

enum HelpCommand: Command {
    private static let topic = Argument(
        name: "COMMAND", kind: .command, help: "The command to explain", isOptional: true)

    static let syntax = Syntax(name: "help", summary: "Explain a command.", arguments: [topic])

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let command = try call.value(of: topic).map(Program.command)
        try Terminal.print(command.map { Help.page(for: $0.syntax) } ?? Help.overview)
        return .success
    }
}
