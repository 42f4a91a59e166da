import FATSupport

enum GenerateCommand: Command {
    private static let what = Argument(
        name: "WHAT", kind: .choice(["manual", "bash", "zsh"]), help: "manual, bash or zsh")

    static let syntax = Syntax(
        name: "generate", summary: "Print the manual page, or completions for a shell.", arguments: [what])

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        switch call[what] {
        case "bash": try Terminal.print(BashCompletion.script)
        case "zsh": try Terminal.print(ZshCompletion.script)
        default: try Terminal.print(Manual.page)
        }
        return .success
    }
}
