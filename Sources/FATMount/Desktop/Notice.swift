import FATEngine
import FATSupport

/// The words of a notification.
struct Notice {
    /// Plain text.
    let summary: String
    /// Markup.
    let body: String
    /// It stays on the screen until it is dismissed.
    let isCritical: Bool

    /// `place` is the folder that the volume is known by, and `source` the device or image.
    init(of trouble: Trouble, place: String, source: String) {
        let name = (place.split(separator: "/").last.map(String.init) ?? place).printable
        let sudo = source.hasPrefix("/dev/") ? "sudo " : ""
        let repair = "unmount it and run: \(sudo)swiftfat check --repair \(source.printable.shellQuoted)"
        let log = "sudo journalctl -t swiftfat"
        let (summary, advice) =
            switch trouble {
            case .lostChanges:
                (
                    "Files were not saved on \(name)",
                    "It was pulled out too early, or has failed. Keep the originals, and copy them again. "
                        + "To see which files, run: \(log)"
                )
            case .needsRepair: ("\(name) needs a repair", "Copy off what matters. Then \(repair)")
            case .readOnlyUntilRepaired:
                ("\(name) is read-only until it is repaired", "It is damaged. Copy off what matters. Then \(repair)")
            case .writeProtected:
                (
                    "\(name) is read-only",
                    "It is write-protected. To change it, unmount it, and check its lock switch or its permissions."
                )
            case .readOnly:
                ("\(name) is read-only", "Writing to it is not safe. Copy off what matters. To see why, run: \(log)")
            case .notMounted:
                ("\(name) could not be mounted", "Do not format it. To see why, and what to do, run: swiftfat list")
            }
        self.summary = summary
        // By scalars, since a combining mark would hide the character before it.
        body = advice.unicodeScalars.map { ["&": "&amp;", "<": "&lt;", ">": "&gt;"][$0] ?? String($0) }.joined()
        isCritical = trouble == .lostChanges
    }
}
