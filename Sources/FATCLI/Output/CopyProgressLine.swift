import FATSupport
import Glibc
import SwiftFATCore

/// Shows how far a copy has come, once that has gone on for a moment.
final class CopyProgressLine: Sendable {
    private static let delay = Duration.milliseconds(500)
    private static let interval = Duration.milliseconds(200)
    private static let longestName = 20

    private let state = Locked((line: ProgressLine(), due: Uptime.now + delay, start: Uptime.now, isScan: false))

    /// Nil unless standard error is a terminal, which spares the copy its counting.
    var observer: (@Sendable (CopyProgress) -> Void)? {
        guard isatty(STDERR_FILENO) == 1 else { return nil }
        return { self.show($0) }
    }

    func clear() { state.withLock { $0.line.clear() } }

    private func show(_ progress: CopyProgress) {
        state.withLock { state in
            // A scan has no path, and its time is not that of the copy after it.
            if state.isScan, !progress.path.isEmpty { state.start = Uptime.now }
            state.isScan = progress.path.isEmpty
            guard Uptime.now >= state.due else { return }
            state.due = Uptime.now + Self.interval
            state.line.show(text(for: progress, since: state.start))
        }
    }

    private func text(for progress: CopyProgress, since start: Uptime) -> String {
        let (copied, total) = (progress.copiedBytes, progress.totalBytes)
        let seconds: Double = (Uptime.now - start) / Duration.seconds(1)
        let rate = Int(Double(copied) / max(seconds, 0.001))
        var share = ""
        if copied < total {
            let percent = Int(Double(copied) / Double(total) * 100)
            let left = rate > 0 ? ", \(Self.words(forSeconds: (total - copied) / rate + 1)) left" : ""
            share = " of \(String(byteCount: total)) (\(percent)%\(left))"
        }
        // Short enough for one line, as a line that wraps cannot be rewritten.
        var name = progress.path.isEmpty ? "free space" : progress.path.printable
        if name.count > Self.longestName { name = name.split(separator: "/").last.map(String.init) ?? name }
        if name.count > Self.longestName { name = name.prefix(Self.longestName - 3) + "..." }
        return "\(String(byteCount: copied))\(share), \(String(byteCount: rate))/s  \(name)"
    }

    private static func words(forSeconds seconds: Int) -> String {
        seconds < 100 ? "\(seconds) s" : seconds < 6000 ? "\((seconds + 30) / 60) min" : "\((seconds + 1800) / 3600) h"
    }
}
