import FATConfinement
import FATSupport
import Glibc
import SwiftFATCore

enum PutCommand: AsyncCommand {
    private static let files = Argument(
        name: "FILE", kind: .file, help: "A file or folder of this machine, or - for standard input", isRepeated: true)
    private static let path = Argument(
        name: "PATH", kind: .text, help: "A folder on the volume to receive them, or the name of the one copy")
    private static let update = Option(
        name: "update", letter: "u", help: "Skip the files that have the same size and time")
    private static let delete = Option(
        name: "delete", help: "Then remove from the copied folders what their sources lack")
    private static let parents = Option(name: "parents", letter: "p", help: "Make the folders that lead to PATH")

    static let syntax = Syntax(
        name: "put", summary: "Copy files and folders onto a volume, with no mount.",
        arguments: [.source, files, path],
        options: [.verify, update, delete, .exclude, parents, .json, .alwaysRecursive] + Option.forFiles + [.board],
        details: """
            Times are kept, files are replaced, and symbolic links are followed unless --mfsymlinks is given. If FAT \
            cannot hold some name, all such are listed and nothing is copied. After any failure, each file is the old \
            one or the whole new one. --delete removes nothing unless every file has arrived, and never what is excluded.

            Examples:
              swiftfat put boot.img config.txt overlays /
              swiftfat put boot.img build/boot/. /
              swiftfat put /dev/sdb1 Music / --update --delete --exclude '*.cue'
              echo console=tty1 | swiftfat put boot.img - cmdline.txt
            """)

    /// Ctrl-C also ends whatever writes to our input. If we lived on, we might take that for the end of the file.
    static func tidiesUp(after call: Invocation) -> Bool { stream(named: call[files]) == nil }

    private static func stream(named word: String) -> Int32? { Int32(streamNamed: word, dash: STDIN_FILENO) }

    static func reach(of call: Invocation) -> Reach? {
        var reach = call.reach(.writing)
        reach.inputs += call.values(of: files).filter { stream(named: $0) == nil }
        return reach
    }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let sources = call.values(of: files)
        guard sources.count == 1 || sources.compactMap(stream).isEmpty else {
            throw VolumeError(
                EINVAL, "the standard input has no name", remedy: "Give - as the only FILE, and a name as PATH.")
        }
        guard let stream = stream(named: sources[0]) else {
            var options = CopyOptions()
            (options.updates, options.deletes, options.makesParents) = (
                call.has(update), call.has(delete), call.has(parents)
            )
            return try await CopySummary.run(call, options: options, writing: true) {
                volume, options throws(VolumeError) in
                try await volume.copyIn(sources, to: call[path], options: options)
            }
        }
        if let option = [.verify, update, delete, .exclude, .json].first(where: call.has) {
            throw VolumeError(EINVAL, "--\(option.name) does not go with a stream", remedy: "Save it in a file first.")
        }
        // Our input may come from a `get` of this volume. If we kept that out, we would store an empty file.
        if isatty(stream) == 0 { Stream(stream).wait(for: POLLIN) }
        try await call.withVolume(writing: true) { volume throws(VolumeError) in
            if call.has(parents) {
                try await volume.createFolders(call[path].split(separator: "/").dropLast().joined(separator: "/"))
            }
            try await volume.copyIn(descriptor: stream, to: call[path], progress: CopyProgressLine.observer())
        }
        return .success
    }
}
