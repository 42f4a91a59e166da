import FATConfinement
import FATMount
import Glibc

/// The `swiftfat` line that fstab has for a volume.
struct FstabLine {
    private let options: [Substring]

    /// findmnt matches `UUID=` and the like as fsck(8) does, and comes with it. Both heed `FSTAB_FILE`.
    init?(for source: String) {
        let table = getenv("FSTAB_FILE").map { ["--tab-file", String(cString: $0)] } ?? []
        let query = ["--fstab", "--first-only", "--noheadings", "--raw", "--types", "swiftfat", "--output", "OPTIONS"]
        guard let found = try? ChildProcess.run(["findmnt"] + query + table + ["--source", source]), found.status == 0
        else { return nil }
        // Warnings about other lines come first.
        options = MountOptions.words(in: String(found.output.split(separator: "\n").last ?? ""))
    }

    func value(of name: String) -> String? {
        options.last { $0.hasPrefix(name + "=") }.map { String($0.dropFirst(name.count + 1)) }
    }
}
