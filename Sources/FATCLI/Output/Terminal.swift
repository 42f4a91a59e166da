import FATSupport
import FoundationEssentials
import Glibc
import SwiftFATCore

/// Standard output and standard error. Nothing is buffered, so a fork repeats nothing and a failure shows at once.
enum Terminal {
    private static let didPrint = Locked(false)
    private static let showsProgress = Locked(false)

    static var hasPrinted: Bool { didPrint.withLock { $0 } }

    /// Prints a line or several. The caller escapes what came from a disk.
    static func print(_ text: String) throws(VolumeError) {
        didPrint.withLock { $0 = true }
        guard write(text + "\n", to: STDOUT_FILENO) else { throw .system("cannot write the output") }
    }

    static func printJSON(_ value: some Encodable, onOneLine: Bool = false) throws(VolumeError) {
        try print(json(value, onOneLine: onOneLine))
    }

    static func json(_ value: some Encodable, onOneLine: Bool) throws(VolumeError) -> String {
        let encoder = JSONEncoder()
        encoder.outputFormatting = [.sortedKeys, .withoutEscapingSlashes, onOneLine ? [] : .prettyPrinted]
        guard let data = try? encoder.encode(value) else { throw VolumeError(EINVAL, "cannot express this as JSON") }
        // The encoder has escaped the ASCII controls in strings, so any line break that is left is its own.
        return String(decoding: data, as: UTF8.self).escapingControls {
            $0 == "\n" ? "\n" : "\\u" + String(hex: $0.value, digits: 4)
        }
    }

    /// Prints an error or a warning as one line on standard error, after the program's name.
    static func report(_ message: String) { printError("\(Program.name): \(message.printable)") }

    /// An error with several causes gets a line for each.
    static func report(_ error: VolumeError) {
        guard !error.causes.isEmpty else { return report(error.forCommands.description) }
        error.causes.forEach(report)
        guard !error.endsCopy else { return report(error.forCommands.description) }
        report("\(error.causes.count) items cannot be copied, so nothing was changed")
    }

    /// Prints what a command had to leave out, and returns its exit status.
    static func report(_ problems: [CopyProblem]) -> ExitStatus {
        for problem in problems { report(problem.error) }
        return problems.isEmpty ? .success : 1
    }

    static func printError(_ text: String) { _ = write(text + "\n", to: STDERR_FILENO) }

    /// Rewrites a line on standard error, if that is a terminal. Whatever is printed next clears it.
    static func showProgress(_ text: String) {
        guard isatty(STDERR_FILENO) == 1 else { return }
        let line = "\r\(text)\u{1B}[K"
        showsProgress.withLock { $0 = Glibc.write(STDERR_FILENO, line, line.utf8.count) > 0 && !text.isEmpty }
    }

    static func clearProgress() { if showsProgress.withLock({ $0 }) { showProgress("") } }

    private static func write(_ text: String, to descriptor: Int32) -> Bool {
        clearProgress()
        return (try? Array(text.utf8).withUnsafeBytes(Stream(descriptor).write)) != nil
    }
}
