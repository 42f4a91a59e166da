import FATSupport
import FoundationEssentials
import Glibc

/// Standard output and standard error. Nothing is buffered, so a fork repeats nothing and a failure shows at once.
enum Terminal {
    /// Prints a line or several. The caller escapes what came from a disk.
    static func print(_ text: String) throws(VolumeError) {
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
        let scalars = String(decoding: data, as: UTF8.self).unicodeScalars
        return scalars.map { $0.steersDisplay && $0 != "\n" ? "\\u" + String(hex: $0.value, digits: 4) : String($0) }
            .joined()
    }

    /// Prints an error or a warning as one line on standard error, after the program's name.
    static func report(_ message: String) { printError("\(Program.name): \(message.printable)") }

    static func report(_ error: VolumeError) { report(error.forCommands.description) }

    static func printError(_ text: String) { _ = write(text + "\n", to: STDERR_FILENO) }

    private static func write(_ text: String, to descriptor: Int32) -> Bool {
        var rest = Array(text.utf8)[...]
        while !rest.isEmpty {
            let count = retryingInterrupts {
                rest.withUnsafeBytes { Glibc.write(descriptor, $0.baseAddress, $0.count) }
            }
            guard count > 0 else { return false }
            rest = rest.dropFirst(count)
        }
        return true
    }
}
