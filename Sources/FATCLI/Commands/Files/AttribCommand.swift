import FATConfinement
import FATSupport
import SwiftFATCore

enum AttribCommand: AsyncCommand {
    private struct Change: Encodable {
        let path: String
        let attributes: FileAttributes
    }

    private static let set = Option(name: "set", value: ("LETTERS", .text), help: "The attributes to give it")
    private static let clear = Option(name: "clear", value: ("LETTERS", .text), help: "The attributes to take from it")

    static let syntax = Syntax(
        name: "attrib", summary: "Set and clear the attributes of files on a volume, with no mount.",
        arguments: [.source, .patterns],
        options: [set, clear, .json] + Option.forFiles + [.board],
        details: """
            The letters are those that `ls -l` shows: read-only (r), hidden (h), system (s) and archive (a).

            Example:
              swiftfat attrib boot.img ldlinux.sys --set rhs --clear a
            """)

    static func reach(of call: Invocation) -> Reach? { call.reach(.writing) }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let (added, removed) = (try attributes(for: set, in: call), try attributes(for: clear, in: call))
        guard added != removed, added.isDisjoint(with: removed) else {
            throw VolumeError(
                kind: .invalidArgument, "give each letter to either --set or --clear",
                remedy: "`swiftfat ls -l` shows the attributes.")
        }
        let changes = try await call.withVolume(writing: true) { volume throws(VolumeError) in
            var changes: [Change] = []
            for path in try await volume.paths(matching: call.values(of: .patterns)) {
                let item = try await volume.info(at: path)
                guard !item.name.isEmpty else {
                    throw VolumeError(kind: .invalidArgument, "the root folder has no attributes")
                }
                changes.append(Change(path: path, attributes: item.attributes.union(added).subtracting(removed)))
            }
            for change in changes { try await volume.update(change.path, attributes: change.attributes) }
            return changes
        }
        if call.has(.json) { try Terminal.printJSON(changes) }
        return .success
    }

    private static func attributes(for option: Option, in call: Invocation) throws(VolumeError) -> FileAttributes {
        let word = call.value(of: option) ?? ""
        let named = word.lowercased().compactMap { letter in FileAttributes.letters.first { $1 == letter }?.0 }
        guard named.count == word.count else {
            throw .unfit(word, for: "--\(option.name)", remedy: "Give some of the letters r, h, s and a.")
        }
        return named.reduce([]) { $0.union($1) }
    }
}

extension FileAttributes {
    static let letters: [(FileAttributes, Character)] = [
        (.readOnly, "r"), (.hidden, "h"), (.system, "s"), (.archive, "a"),
    ]
}
