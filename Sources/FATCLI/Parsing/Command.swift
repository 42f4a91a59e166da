import FATSupport

typealias ExitStatus = Int32

extension ExitStatus {
    static let success: Self = 0
}

/// One verb of the command line.
protocol Command {
    static var syntax: Syntax { get }
    /// What this throws is printed as one line.
    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus
}

extension Command {
    /// Runs the command on behalf of another.
    static func run(with words: [String]) throws(VolumeError) -> ExitStatus {
        try run(Invocation(words[...], syntax: syntax))
    }
}

/// The one description of a command, from which come its parser, its help, the manual and the completions.
struct Syntax {
    struct FailureStatuses {
        /// The command line does not fit the syntax.
        var usage: ExitStatus = 2
        /// The command threw.
        var other: ExitStatus = 1
    }

    let name: String
    /// One sentence.
    let summary: String
    var arguments: [Argument] = []
    var options: [Option] = []
    /// Paragraphs, which help wraps. Lines that start with a space are kept as they are.
    var details = ""
    var failureStatuses = FailureStatuses()
    /// The flags of the programs that a helper stands in for.
    var dialect: Dialect?

    /// With `--help`, which leaves its letter to a command that has another use for it.
    var optionsAndHelp: [Option] {
        var help = Option.help
        if options.contains(where: { $0.letter == help.letter }) { help.letter = nil }
        return options + [help]
    }

    /// What any further word may be, while it is not known how many will follow.
    var furtherArgument: Argument? {
        let open = arguments.drop { !$0.isRepeated }
        return open.first { if case .file = $0.kind { true } else { false } } ?? open.first
    }

    /// The arguments that have one place on every command line. The first of a repeated one is among them.
    var fixedArguments: ArraySlice<Argument> {
        arguments.prefix((arguments.firstIndex(where: \.isRepeated) ?? arguments.count) + 1)
    }
}

/// What a word on the command line must be.
enum ValueKind {
    case text
    case file
    case folder
    case command
    /// A whole number from 1 up.
    case number
    /// Such as 64M or 1.5GiB.
    case size
    /// The same, or one of these words.
    case sizeOr([String])
    /// Such as 12AB-34CD.
    case serial
    /// One of these, in any letter case.
    case choice([String])
    /// Words with commas between them, which the command checks. Completion offers these.
    case list([String])
}

/// A word that is known by its position.
struct Argument {
    /// In capitals, as help shows it.
    let name: String
    let kind: ValueKind
    let help: String
    var isOptional = false
    /// It takes all the words that the other arguments leave.
    var isRepeated = false

    var term: String { name + (isRepeated ? "..." : "") }

    static let source = Self(name: "SOURCE", kind: .file, help: "An image file, a block device or link:PATH")
    static let patterns = Self(
        name: "PATH", kind: .text, help: "A file or folder on the volume, or a pattern with * or ?", isRepeated: true)
}

/// A word that starts with a dash, and perhaps its value.
struct Option {
    /// Without the two dashes.
    let name: String
    var letter: Character?
    /// Nil for a flag.
    var value: (name: String, kind: ValueKind)?
    let help: String
    /// Whether it may be given several values.
    var isRepeatable = false

    var spellings: [String] { ["--\(name)"] + (letter.map { ["-\($0)"] } ?? []) }

    func matches(_ word: String) -> Bool { spellings.contains(word) }

    static let help = Self(name: "help", letter: "h", help: "Show this help")
    static let version = Self(name: "version", letter: "V", help: "Show the version")
    static let json = Self(name: "json", help: "Print JSON")
    static let partition = Self(
        name: "partition", value: ("N", .number), help: "Use partition N of a whole disk, as Linux numbers them")
    static let offset = Self(
        name: "offset", value: ("SIZE", .size), help: "The byte at which the volume starts, such as 1M or 0x9000")
}
