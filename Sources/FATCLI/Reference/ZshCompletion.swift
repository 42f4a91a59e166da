/// Turns the commands' descriptions into a completion function for zsh.
enum ZshCompletion {
    static var script: String {
        let commands = Program.commands.map { $0.syntax }
        return """
            #compdef \(Program.name)
            # From `\(Program.name) generate zsh`.

            if ((CURRENT == 2)); then
                local -a commands=(
            \(commands.map { "        " + "\($0.name):\($0.summary)".shellQuoted }.joined(separator: "\n"))
                )
                _describe command commands
                return
            fi

            shift words
            ((CURRENT--))
            case $words[1] in
            \(commands.map(branch).joined(separator: "\n"))
            esac
            """
    }

    private static func branch(for syntax: Syntax) -> String {
        let options = syntax.optionsAndHelp.flatMap { option in
            option.spellings.map { word in
                let rivals = option.isRepeatable ? "*" : "(\(option.spellings.joined(separator: " ")))"
                let joint = option.value == nil ? "" : word.hasPrefix("--") ? "=" : "+"
                let value = option.value.map { ":\($0.name):\(action(for: $0.kind))" } ?? ""
                return "\(rivals)\(word)\(joint)[\(escaped(option.help))]\(value)"
            }
        }
        var arguments = syntax.fixedArguments.map {
            "\($0.isOptional ? "::" : ":")\(escaped($0.help)):\(action(for: $0.kind))"
        }
        if let further = syntax.furtherArgument {
            arguments.append("*:\(escaped(further.help)):\(action(for: further.kind))")
        }
        let words = ["_arguments -s -S"] + (options + arguments).map(\.shellQuoted)
        return "    \(syntax.name))\n        \(words.joined(separator: " \\\n            "))\n        ;;"
    }

    private static func action(for kind: ValueKind) -> String {
        switch kind {
        case .file: "_files"
        case .folder: "_files -/"
        case .command: action(for: .choice(Program.commands.map { $0.syntax.name }))
        case .choice(let words), .sizeOr(let words): "(\(words.joined(separator: " ")))"
        case .list(let words): escaped("_values -s , option " + values(among: words).joined(separator: " "))
        case .text, .number, .size, .serial: " "
        }
    }

    /// A word for `_values` for each name, with the values that follow its `=`.
    private static func values(among words: [String]) -> [String] {
        Dictionary(grouping: words) { $0.prefix { $0 != "=" } }.map { name, forms in
            let choices = forms.map { $0.dropFirst(name.count + 1) }.joined(separator: " ")
            return forms == [String(name)] ? forms[0] : "\"\(name):value:\(choices.isEmpty ? " " : "(\(choices))")\""
        }.sorted()
    }

    private static func escaped(_ text: String) -> String {
        text.map { "[]:\\".contains($0) ? "\\\($0)" : "\($0)" }.joined()
    }
}
