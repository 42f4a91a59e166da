/// Turns the commands' descriptions into a manual page.
enum Manual {
    static var page: String {
        let head = [
            ".TH \(Program.name.uppercased()) 1 \"\" \"\(Program.name) \(Program.version)\" \"User Commands\"",
            ".nh", ".ad l", ".SH NAME", "\(Program.name) \\- \(escaped(Program.summary))", ".SH SYNOPSIS",
            ".B \(Program.name)", ".IR COMMAND \" [\" ARGUMENTS ]", ".SH DESCRIPTION",
            escaped(
                "Sticks and cards are mounted in /media when they are plugged in, and `swiftfat list` shows where. "
                    + "Options may come before or after a command's arguments. The exit status is 0 for success, 1 for "
                    + "failure and 2 for a wrong command line, unless a command says otherwise."),
        ]
        let groups = [("COMMANDS", Program.commands), ("HELPERS", Program.helpers), ("PLUMBING", Program.plumbing)]
        let body = groups.flatMap { title, commands in [".SH \(title)"] + commands.flatMap { section(for: $0.syntax) } }
        let tail =
            [".SH OPTIONS"] + list([Option.help, .version].map(Help.row)) + [".SH FILES"]
            + list([("/etc/swiftfat.conf", "Automount settings; see `swiftfat config` above.")])
            + [".SH SEE ALSO", ".BR mount (8),", ".BR fstab (5),", ".BR fusermount3 (1),", ".BR udisksctl (1)"]
        return (head + body + tail).joined(separator: "\n")
    }

    private static func section(for syntax: Syntax) -> [String] {
        [".SS \"\(escaped(Help.usage(of: syntax)))\"", escaped(syntax.summary)]
            + list(syntax.arguments.map { ($0.name, $0.help) } + syntax.options.map(Help.row))
            + syntax.details.split(separator: "\n\n").flatMap { paragraph in
                [".PP"]
                    + paragraph.split(separator: "\n").flatMap {
                        $0.hasPrefix(" ") ? [".nf", escaped(String($0)), ".fi"] : [escaped(String($0))]
                    }
            }
    }

    private static func list(_ rows: [(term: String, text: String)]) -> [String] {
        rows.flatMap { [".TP", "\\fB\(escaped(String($0.term.drop { $0 == " " })))\\fR", escaped($0.text)] }
    }

    /// What stands in backquotes becomes bold.
    private static func escaped(_ text: String) -> String {
        var isBold = false
        let pieces = text.map { character -> String in
            switch character {
            case "\\": return "\\e"
            case "-": return "\\-"
            case "'": return "\\(aq"
            case "\"": return "\\(dq"
            case "`":
                isBold.toggle()
                return isBold ? "\\fB" : "\\fR"
            default: return String(character)
            }
        }
        return (text.hasPrefix(".") ? "\\&" : "") + pieces.joined()
    }
}
