/// Turns the commands' descriptions into a completion script for bash.
enum BashCompletion {
    static var script: String {
        """
        # Completions for \(Program.name), from `\(Program.name) generate bash`.
        _\(Program.name)() {
            local word=${COMP_WORDS[COMP_CWORD]} options='' kind='' further='' named='' index position=0
            local -a arguments=()
            local -A values=()
            case $((COMP_CWORD > 1)):${COMP_WORDS[1]} in
                0:*) options='--help --version' arguments=('\(code(for: .command))') ;;
        \(Program.commands.map { branch(for: $0.syntax) }.joined(separator: "\n"))
            esac

            # bash makes three words of --option=value, and of name=value in a list.
            for ((index = 2; index < COMP_CWORD; index++)); do
                case ${COMP_WORDS[index]} in
                    =) ;;
                    -*) kind=${values[${COMP_WORDS[index]}]-} ;;
                    *)
                        if [[ $kind == list* && ${COMP_WORDS[index + 1]} == = ]]; then
                            named=${COMP_WORDS[index]##*,}=
                        else
                            [[ $kind ]] || position=$((position + 1))
                            kind='' named=''
                        fi
                        ;;
                esac
            done
            if [[ $kind ]]; then
                word=${word#=}
            elif [[ $word == -* ]]; then
                kind="words $options"
            else
                kind=${arguments[position]-$further}
            fi

            COMPREPLY=()
            case $kind in
                words*) mapfile -t COMPREPLY < <(compgen -W "${kind#words }" -- "$word") ;;
                list*)
                    local last=${word##*,} offer
                    [[ $word != *,* ]] || named=''
                    for offer in $(compgen -W "${kind#list }" -- "$named$last"); do
                        [[ $offer == "$named" ]] || COMPREPLY+=("${word%"$last"}${offer#"$named"}")
                    done
                    [[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace
                    ;;
                file) compopt -o default ;;
                folder) compopt -o dirnames ;;
            esac
        }
        complete -F _\(Program.name) \(Program.name)
        """
    }

    private static func branch(for syntax: Syntax) -> String {
        let options = syntax.optionsAndHelp.map { "--\($0.name)" }
        let values = syntax.options.flatMap { option in
            option.spellings.compactMap { word in option.value.map { "[\(word)]='\(code(for: $0.kind))'" } }
        }
        return """
                    1:\(syntax.name))
                        options='\(options.joined(separator: " "))'
                        arguments=(\(syntax.fixedArguments.map { "'\(code(for: $0.kind))'" }.joined(separator: " ")))
                        further='\(syntax.furtherArgument.map { code(for: $0.kind) } ?? "")'
                        values=(\(values.joined(separator: " ")))
                        ;;
            """
    }

    private static func code(for kind: ValueKind) -> String {
        switch kind {
        case .file: "file"
        case .folder: "folder"
        case .command: code(for: .choice(Program.commands.map { $0.syntax.name }))
        case .choice(let words), .sizeOr(let words): "words " + words.joined(separator: " ")
        case .list(let words): "list " + words.joined(separator: " ")
        case .text, .number, .size, .serial: "text"
        }
    }
}
