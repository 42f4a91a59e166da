import FATMount
import FATSupport
import Glibc

/// Finds the command that the first word names, and runs it.
package enum Program {
    static let name = "swiftfat"
    static let version = "0.1.0"
    static let summary = "Mount, format and check FAT12, FAT16, FAT32 and exFAT volumes."

    /// In the order in which help lists them.
    static var commands: [any Command.Type] {
        [
            MountCommand.self,
            UnmountCommand.self,
            FormatCommand.self,
            LsCommand.self,
            GetCommand.self,
            PutCommand.self,
            MkdirCommand.self,
            MvCommand.self,
            RmCommand.self,
            AttribCommand.self,
            InfoCommand.self,
            LabelCommand.self,
            CheckCommand.self,
            TestCommand.self,
            UndeleteCommand.self,
            ResizeCommand.self,
            DefragmentCommand.self,
            SortCommand.self,
            ListCommand.self,
            StatusCommand.self,
            TraceCommand.self,
            WatchCommand.self,
            ServeCommand.self,
            DecodeCommand.self,
            ConfigCommand.self,
            HelpCommand.self,
        ]
    }

    /// Commands that people have no need to type.
    static var plumbing: [any Command.Type] { [AutomountCommand.self, GenerateCommand.self] }

    /// Commands that run when the program is called by their name, through a link.
    static var helpers: [any Command.Type] { [MountHelper.self, FsckHelper.self, MkfsHelper.self] }

    package static func main() {
        // A volume would take the number of a closed stream, and then our messages. Writing to these still fails.
        for stream in STDIN_FILENO...STDERR_FILENO where fcntl(stream, F_GETFD) < 0 {
            guard open("/", O_RDONLY) == stream else { exit(EXIT_FAILURE) }
        }
        let calledAs = CommandLine.arguments.first?.split(separator: "/").last ?? ""
        // For a remount, mount(8) picks the helper by the type in the mount table.
        let isForRemount = ["mount.fuse.swiftfat", "mount.fuseblk.swiftfat"].contains(calledAs)
        // Making the helpers' syntax takes most of a millisecond.
        let names = calledAs == name ? [] : helpers.map { $0.syntax.name }
        let helper = isForRemount ? [MountHelper.syntax.name] : names.filter { $0 == calledAs }
        exit(run(helper + CommandLine.arguments.dropFirst()))
    }

    static func command(named word: String) throws(VolumeError) -> any Command.Type {
        if let command = (commands + plumbing + helpers).first(where: { $0.syntax.name == word }) { return command }
        if let meant = ["umount": "unmount", "eject": "unmount", "fsck": "check", "mkfs": "format"][word] {
            throw VolumeError(EINVAL, "unknown command '\(word)'", remedy: "Did you mean '\(meant)'?")
        }
        throw .unknown("command", word, among: commands.map { $0.syntax.name }, help: "\(name) --help")
    }

    private static func run(_ words: [String]) -> ExitStatus {
        var failure = Syntax.FailureStatuses().usage
        do throws(VolumeError) {
            guard let first = words.first else {
                Terminal.printError(Help.overview)
                return failure
            }
            if Option.help.matches(first) { return try show(Help.overview) }
            if Option.version.matches(first) || first == "version" { return try show("\(name) \(version)") }
            if first.hasPrefix("-") {
                throw VolumeError(EINVAL, "expected a command, not \(first.printable)", remedy: "See `\(name) --help`.")
            }

            let command = try command(named: first)
            let syntax = command.syntax
            failure = syntax.failureStatuses.usage
            try requireArgumentsAreText()
            let call = try Invocation(words.dropFirst(), syntax: syntax)
            failure = syntax.failureStatuses.other
            if call.has(.help) { return try show(Help.page(for: syntax)) }
            if call.has(.version) { return try show("\(name) \(version)") }
            return try command.run(call)
        } catch {
            if Log.isDetached { Log.notice(error) } else { Terminal.report(error) }
            JSONFailure.print(error, ifAskedBy: words)
            return failure
        }
    }

    /// Other bytes would become U+FFFD, and so name another file.
    private static func requireArgumentsAreText() throws(VolumeError) {
        for case let word? in UnsafeBufferPointer(start: CommandLine.unsafeArgv, count: Int(CommandLine.argc))
            .dropFirst()
        where String(validatingCString: word) == nil {
            throw VolumeError(
                EILSEQ, "'\(String(cString: word).printable)' is not UTF-8",
                remedy: "Rename it, or reach it through a link.")
        }
    }

    private static func show(_ text: String) throws(VolumeError) -> ExitStatus {
        try Terminal.print(text)
        return .success
    }
}
