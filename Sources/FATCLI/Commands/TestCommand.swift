import FATConfinement
import FATSupport
import SwiftFATCore

enum TestCommand: AsyncCommand {
    private static let device = Argument(name: "DEVICE", kind: .file, help: "A whole card or stick, such as /dev/sdb")
    private static let full = Option(
        name: "full", help: "Also try every sector of the free space, which can take hours")
    private static let force = Option(name: "force", letter: "f", help: "Test a card that holds files")

    static let syntax = Syntax(
        name: "test", summary: "Find out whether a card holds as much as it claims.", arguments: [device],
        options: [full, force, .json, .codePage],
        details: """
            For a fake, it gives the real size, the files that lie beyond it, and the command that makes the card \
            usable. It also measures the speed. The card must not be mounted, and needs no volume.

            It writes to free space where it can, and leaves every byte as it was, also after Ctrl-C. Meanwhile the old \
            bytes are kept in ~/.local/state/swiftfat, or under XDG_STATE_HOME. If it is killed or the card is pulled \
            out, run it again as the same user, which puts them back. Until then, a full card or a fake may have \
            wrong bytes in its files. So copy off first what you have no other copy of.

            Exit status:
              0   the card is genuine
              1   it is fake or faulty, or the test could not run
              2   the command line is wrong

            Examples:
              swiftfat test /dev/sdb
              swiftfat test /dev/mmcblk0 --full --force
            """)

    static func tidiesUp(after call: Invocation) -> Bool { true }

    static func reach(of call: Invocation) -> Reach? {
        var reach = call.reach(.writing, of: device)
        reach.undoFiles = .test
        return reach
    }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let name = call[device]
        var options = Volume.TestOptions(isFull: call.has(full), isForced: call.has(force))
        options.codePage = call.volumeOptions.codePage
        (options.progress, options.log) = (CopyProgressLine.observer(), Terminal.report)
        let report: TestReport
        do { report = try await Volume.test(Medium.path(name), options: options) } catch {
            if error.kind == .cancelled { Terminal.report("\(name): stopped, with every byte as it was.") }
            throw error
        }
        try call.print(report, or: lines(of: report, on: name, isFull: options.isFull))
        return report.verdict == .genuine ? .success : 1
    }

    private static func lines(of report: TestReport, on name: String, isFull: Bool) -> [String] {
        let (claimed, real) = (String(byteCount: report.claimedBytes), String(byteCount: report.realBytes))
        let speeds = [("reads", report.readBytesPerSecond), ("writes", report.writeBytesPerSecond)]
            .compactMap { verb, speed in speed.map { "\(verb) \(String(byteCount: $0))/s" } }
        let speed = speeds.isEmpty ? [] : ["It \(speeds.joined(separator: " and "))."]
        switch report.verdict {
        case .genuine:
            let depth =
                isFull
                ? "All \(String(byteCount: report.triedBytes)) of its free space gave back what was written."
                : "Samples were tried, past any cache of up to \(String(byteCount: report.cacheBytes)). "
                    + "To find single weak sectors too, add --full."
            return ["\(name): Genuine, with \(claimed)."] + speed + [depth]
        case .faulty:
            return [
                "\(name): Faulty. It fails or gives wrong bytes, first near byte \(report.realBytes) of its \(claimed)."
            ]
                + speed + ["Copy off its files. If it fails in another reader too, replace it."]
        case .fake:
            let fate = report.wraps ? "lands on what is stored before it, so any file may be harmed" : "is lost"
            return [
                "\(name): Fake. It claims \(claimed), and holds \(real) (\(report.realBytes) bytes).",
                "What is written beyond that \(fate).",
            ] + speed + report.overhangs.flatMap { advice(on: $0, of: name, realSize: report.realBytes) }
        }
    }

    private static func advice(on overhang: TestReport.Overhang, of name: String, realSize: Int) -> [String] {
        let card = name.asShellPath
        let (lost, place) = (overhang.lostPaths, overhang.partition.map { " of partition \($0)" } ?? "")
        let losses =
            lost.isEmpty ? [] : ["These files\(place) lie beyond it, wholly or in part:"] + lost.map { "  " + $0 }
        guard let size = overhang.fittingSize else {
            return losses + [
                "The volume\(place) cannot be shrunk as it is: \(overhang.obstacle ?? "").",
                "Copy off what can be read. Then erase the card, and test it again for the size to give it:",
                "  swiftfat format \(card) --force --table mbr --type \(realSize >= 4 * gibibyte ? "fat32" : "exfat")",
            ]
        }
        let first =
            lost.isEmpty
            ? "No file\(place) lies beyond it. To" : "Copy off what is left of them, and remove them. Then, to"
        let amount = size % mebibyte == 0 ? "\(size / mebibyte)M" : "\(size / kibibyte)K"
        return losses + [
            "\(first) use only what is real:",
            "  swiftfat resize \(card)\(overhang.partition.map { " --partition \($0)" } ?? "") --size \(amount)",
        ]
    }
}
