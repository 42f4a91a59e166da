/// Turns the commands' descriptions into text for a terminal.
enum Help {
    private static let width = 80

    static var overview: String {
        [
            Program.summary,
            "Usage: \(Program.name) COMMAND [ARGUMENTS]",
            table("Commands", Program.commands.map { ($0.syntax.name, $0.syntax.summary) }),
            table("For scripts and the system", Program.plumbing.map { ($0.syntax.name, $0.syntax.summary) }),
            table("Options", [Option.help, .version].map(row)),
            "`\(Program.name) help COMMAND` says more about a command.",
        ].joined(separator: "\n\n")
    }

    static func page(for syntax: Syntax) -> String {
        let details = syntax.details.split(separator: "\n", omittingEmptySubsequences: false)
            .flatMap { $0.hasPrefix(" ") ? [String($0)] : wrapped($0, to: width) }
        return [
            syntax.summary,
            "Usage: \(usage(of: syntax))",
            table("Arguments", syntax.arguments.map { ($0.name, $0.help) }),
            table("Options", syntax.optionsAndHelp.map(row)),
            details.joined(separator: "\n"),
        ].filter { !$0.isEmpty }.joined(separator: "\n\n")
    }

    static func usage(of syntax: Syntax) -> String {
        let arguments = syntax.arguments.map { $0.isOptional ? "[\($0.term)]" : $0.term }
        let isHelper = Program.helpers.contains { $0.syntax.name == syntax.name }
        return
            ((isHelper ? [] : [Program.name]) + [syntax.name] + arguments
            + (syntax.options.isEmpty ? [] : ["[OPTIONS]"]))
            .joined(separator: " ")
    }

    static func row(for option: Option) -> (String, String) {
        let term = (option.letter.map { "-\($0), " } ?? "    ") + "--\(option.name)"
        guard let value = option.value else { return (term, option.help) }
        let choices = if case .choice(let words) = value.kind { ": " + words.joined(separator: ", ") } else { "" }
        return ("\(term) \(value.name)", option.help + choices)
    }

    /// Indented lines for a command's details. A long term gets a line of its own.
    static func list(_ rows: [(term: String, text: String)], indent count: Int = 23) -> String {
        let indent = String(repeating: " ", count: count)
        return rows.map { term, text in
            let gap = term.count + 4 <= indent.count ? String(indent.dropFirst(term.count + 2)) : "\n" + indent
            return "  " + term + gap + wrapped(text[...], to: width - indent.count).joined(separator: "\n" + indent)
        }.joined(separator: "\n")
    }

    private static func table(_ title: String, _ rows: [(term: String, text: String)]) -> String {
        rows.map(\.term.count).max().map { "\(title):\n" + list(rows, indent: $0 + 4) } ?? ""
    }

    private static func wrapped(_ text: Substring, to width: Int) -> [String] {
        var lines = [""]
        for word in text.split(separator: " ") {
            let line = lines.removeLast()
            let longer = line.isEmpty ? String(word) : "\(line) \(word)"
            lines += longer.count <= width || line.isEmpty ? [longer] : [line, String(word)]
        }
        return lines
    }
}
