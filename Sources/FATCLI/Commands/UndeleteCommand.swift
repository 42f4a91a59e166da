import FATConfinement
import FATSupport
import SwiftFATCore

enum UndeleteCommand: AsyncCommand {
    private static let paths = Argument(
        name: "PATH", kind: .text, help: "A deleted file, or a folder that held some (default: all)", isOptional: true,
        isRepeated: true)
    private static let destination = Option(
        name: "to", value: ("DIR", .folder), help: "Save them in this folder, on another disk")
    private static let deep = Option(name: "deep", help: "Scan all free space for folders too, as after a quick format")

    static let syntax = Syntax(
        name: "undelete", summary: "List deleted files, and save them.", arguments: [.source, paths],
        options: [destination, deep, .json, .partition, .offset, .codePage, .mapsNames],
        details: """
            Stop writing to the card, and unmount it. This command only reads it. Each file gets a verdict:

              whole        nothing speaks against it, which is no proof
              unsure       rebuilt by a guess, or something speaks against it
              overwritten  some of it or all is gone

            Files are saved in DIR/whole and DIR/unsure, and nothing there is replaced. What is left of an \
            overwritten file goes to DIR/overwritten if it is named as a PATH. For files whose records are gone, \
            try PhotoRec.

            Examples:
              swiftfat undelete /dev/sdb1
              swiftfat undelete /dev/sdb1 DCIM --to ~/rescued
              swiftfat undelete formatted.img --deep --to ~/rescued
            """)

    static func tidiesUp(after call: Invocation) -> Bool { call.has(destination) }

    static func reach(of call: Invocation) -> Reach? {
        var reach = call.reach(.reading)
        (reach.output, reach.makesOutputFolder) = (call.value(of: destination), true)
        reach.outputNames = DeletedFile.Verdict.allCases.map(\.rawValue)
        return reach
    }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let report = try await search(call)
        let output = ListOutput<DeletedFile>(isJSON: call.has(.json), line: line(for:))
        for file in report.files { try output.add(file) }
        try output.finish()
        if !call.has(.json) { try Terminal.print(summary(of: report.files, call)) }
        return Terminal.report(report.problems)
    }

    private static func search(_ call: Invocation) async throws(VolumeError) -> UndeleteReport {
        var options = Volume.UndeleteOptions()
        (options.paths, options.isDeep) = (call.values(of: paths), call.has(deep))
        options.progress = CopyProgressLine.observer()
        (options.codePage, options.mapsNames) = (call.volumeOptions.codePage, call.volumeOptions.mapsNames)
        guard let folder = call.value(of: destination) else {
            return try await Volume.deletedFiles(on: call.medium, options: options)
        }
        return try await Volume.undelete(call.medium, to: folder, options: options)
    }

    private static func line(for file: DeletedFile) -> String {
        let verdict = file.verdict.rawValue + String(repeating: " ", count: 11 - file.verdict.rawValue.count)
        let name = file.path + (file.kind == .folder ? "/" : "") + (file.verdict == .whole ? "" : ": \(file.reason)")
        return "\(verdict) \("\(file.size)".padded(to: 12))  \(file.modified.localText)  \(name.printable)"
    }

    private static func summary(of found: [DeletedFile], _ call: Invocation) -> String {
        let further = call.has(deep) ? "PhotoRec can find files that have no record." : "--deep may find more."
        let files = found.lazy.filter { $0.kind == .file }
        guard !files.isEmpty else { return "Found no deleted files. \(further)" }
        let tally = DeletedFile.Verdict.allCases.map { verdict in "\(files.count { $0.verdict == verdict }) \(verdict)"
        }
        let saving = call.value(of: destination).map {
            "Saved \(files.count { $0.savedAs != nil }) in \($0.printable)."
        }
        return "Found \(counted(files.count, "deleted file")): \(tally.joined(separator: ", ")). "
            + "\(saving ?? "Save them with --to DIR.") \(further)"
    }
}
