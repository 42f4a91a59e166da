import FATConfinement
import FATSupport
import Glibc
import SwiftFATCore

enum GetCommand: AsyncCommand {
    private static let destination = Argument(
        name: "DEST", kind: .file, help: "A folder to receive them, the name of the one copy, or - for standard output")
    private static let replace = Option(name: "replace", help: "Replace a different file that has the name")
    private static let keepBoth = Option(name: "keep-both", help: "Save it beside such a file, as NAME (2).EXT")

    static let syntax = Syntax(
        name: "get", summary: "Copy files and folders off a volume, with no mount.",
        arguments: [.source, .patterns, destination],
        options: [.verify, replace, keepBoth, .exclude, .map, .json, .alwaysRecursive] + Option.forFiles,
        details: """
            Times are kept, and all is on the disk when it returns. A file that DEST has already is skipped if it is \
            the same, and otherwise left and named. From a damaged or failing volume it copies all that it can, names \
            the rest, and exits with 1. What can be read of a damaged file is saved as NAME.partial, \
            a copy that fails --verify as NAME.unsure, and a folder that has lost its name as lost-folder-N.

            Examples:
              swiftfat get /dev/sdb1 DCIM ~/Pictures --verify
              swiftfat get card.img 'DCIM/*/*.jpg' ~/Pictures --map card.map
              swiftfat get pi.img --partition 1 config.txt -
            """)

    /// Nothing can be taken back from a stream, a pipe or a device, and a write to one may never return.
    static func tidiesUp(after call: Invocation) -> Bool {
        stream(of: call) == nil
            && SystemFiles.status(of: call[destination]).map { $0.isFolder || $0.isRegularFile } != false
    }

    private static func stream(of call: Invocation) -> Int32? {
        Int32(streamNamed: call[destination], dash: STDOUT_FILENO)
    }

    static func reach(of call: Invocation) -> Reach? {
        var reach = call.reach(.reading)
        if stream(of: call) == nil { reach.output = call[destination] }
        reach.outputNames = call.values(of: .patterns).map(\.withoutTrailingSlashes.lastPathName).map {
            ["", ".", ".."].contains($0) ? "*" : $0
        }
        return reach
    }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        guard !call.has(replace) || !call.has(keepBoth) else {
            throw VolumeError(EINVAL, "--replace and --keep-both contradict each other", remedy: "Give one of them.")
        }
        guard let stream = stream(of: call) else {
            var options = CopyOptions()
            options.existing = call.has(replace) ? .replace : call.has(keepBoth) ? .keepBoth : .refuse
            return try await CopySummary.run(call, options: options, writing: false) {
                volume, options throws(VolumeError) in
                _ = try await volume.copyOut(
                    volume.paths(matching: call.values(of: .patterns)), to: call[destination], options: options)
            }
        }
        if let option = [.verify, .exclude, Option.json].first(where: call.has) {
            throw VolumeError(
                EINVAL, "--\(option.name) does not go with a stream", remedy: "Name a file or folder as DEST.")
        }
        try await call.withVolume(writing: false) { volume throws(VolumeError) in
            let progress = isatty(stream) == 1 ? nil : CopyProgressLine.observer()
            for path in try await volume.paths(matching: call.values(of: .patterns)) {
                try await volume.copyOut(path, toDescriptor: stream, progress: progress)
            }
        }
        return .success
    }
}
