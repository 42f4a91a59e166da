import Glibc

/// A line on standard error that is rewritten in place. It shows only on a terminal.
struct ProgressLine {
    private let isTerminal = isatty(STDERR_FILENO) == 1
    private var isShown = false

    mutating func show(_ text: String) {
        guard isTerminal else { return }
        let line = "\r\(text)\u{1B}[K"
        isShown = write(STDERR_FILENO, line, line.utf8.count) > 0 && !text.isEmpty
    }

    mutating func clear() {
        if isShown { show("") }
    }
}
