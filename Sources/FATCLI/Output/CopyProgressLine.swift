import FATSupport
import Glibc
import SwiftFATCore

/// Shows how far a copy has come, once that has gone on for a moment.
struct CopyProgressLine {
    private static let delay = Duration.milliseconds(500)
    private static let interval = Duration.milliseconds(200)

    /// What stands for the path of a scan, which has none.
    private let scanned: String
    private var due = Uptime.now + delay
    private var start = Uptime.now
    private var isScan = true
    private var searchStart: Uptime?

    /// Nil unless standard error is a terminal, which spares the copy its counting.
    static func observer(scanning scanned: String = "free space") -> (@Sendable (CopyProgress) -> Void)? {
        guard isatty(STDERR_FILENO) == 1 else { return nil }
        let line = Locked(Self(scanned: scanned))
        return { progress in line.withLock { $0.show(progress) } }
    }

    private mutating func show(_ progress: CopyProgress) {
        if progress.searchedShare != nil {
            searchStart = searchStart ?? Uptime.now
        } else {
            // The time of a search is not that of the copy around it, nor a scan's that of what follows.
            if let paused = searchStart.take() { start = start + (Uptime.now - paused) }
            if isScan, !progress.path.isEmpty { start = Uptime.now }
            isScan = progress.path.isEmpty
        }
        guard Uptime.now >= due else { return }
        due = Uptime.now + Self.interval
        Terminal.showProgress(text(for: progress, since: searchStart ?? start))
    }

    private func text(for progress: CopyProgress, since start: Uptime) -> String {
        let (copied, total) = (progress.copiedBytes, progress.totalBytes)
        let seconds: Double = (Uptime.now - start) / Duration.seconds(1)
        if let share = progress.searchedShare {
            let left = share < 0.01 ? "" : ", \(Self.words(forSeconds: Int(seconds / share - seconds) + 1)) left"
            return "Looking for lost folders: \(Int(share * 100))%\(left)"
        }
        let rate = Int(Double(copied) / max(seconds, 0.001))
        var share = ""
        if copied < total {
            let percent = Int(Double(copied) / Double(total) * 100)
            let left = rate > 0 ? ", \(Self.words(forSeconds: (total - copied) / rate + 1)) left" : ""
            share = " of \(String(byteCount: total)) (\(percent)%\(left))"
        }
        let figures = "\(String(byteCount: copied))\(share), \(String(byteCount: rate))/s"
        // Short enough for one line, as a line that wraps cannot be rewritten. Whole names go, from the path's start.
        var (size, names) = (
            winsize(), (progress.path.isEmpty ? scanned : progress.path.printable).split(separator: "/")[...]
        )
        let width = ioctl(STDERR_FILENO, UInt(TIOCGWINSZ), &size) == 0 && size.ws_col > 0 ? Int(size.ws_col) : 80
        while !names.isEmpty {
            let line = "\(figures)  \(names.joined(separator: "/"))"
            // Beyond the alphabets, a character may take two columns.
            if line.unicodeScalars.reduce(0, { $0 + ($1.value < 0x1100 ? 1 : 2) }) < width { return line }
            names.removeFirst()
        }
        return String(figures.prefix(width - 1))
    }

    private static func words(forSeconds seconds: Int) -> String {
        seconds < 100 ? "\(seconds) s" : seconds < 6000 ? "\((seconds + 30) / 60) min" : "\((seconds + 1800) / 3600) h"
    }
}
