import FATSupport

/// What mkfs(8) runs for `-t swiftfat`.
enum MkfsHelper: Command {
    private static let format = FormatCommand.syntax
    private static let width = Option(
        name: "fat", letter: "F", value: ("BITS", .choice(["12", "16", "32"])), help: "The kind of FAT")
    private static let name = Option(name: "name", letter: "n", value: ("LABEL", .text), help: "The same as --label")
    /// mkfs.fat counts sectors with -s, which must not be taken for a size.
    private static let letters: [String: Character?] = ["force": "f", "serial": "i", "root-entries": "r", "size": nil]
    private static let shared = format.options.map {
        Option(name: $0.name, letter: letters[$0.name] ?? $0.letter, value: $0.value, help: $0.help)
    }

    static let syntax = Syntax(
        name: "mkfs.swiftfat", summary: "Make a volume for mkfs(8).", arguments: format.arguments,
        options: [width, name] + shared,
        details: "Works as `swiftfat format` does, but writes a partition table only if --table or --esp asks for one.")

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        var words = shared.filter(call.has).map { "--\($0.name)" + (call.value(of: $0).map { "=\($0)" } ?? "") }
        if let bits = call.value(of: width) { words.append("--type=fat\(bits)") }
        if let label = call.value(of: name) { words.append("--label=\(label)") }
        if !words.contains(where: { $0.hasPrefix("--table=") || $0 == "--esp" }) {
            words.append("--table=none")
        }
        return try FormatCommand.run(with: words + ["--"] + format.arguments.map { call[$0] })
    }
}
