import FATUpkeep

/// What a salvage puts off until the sound files are safe, since a failing card may not last: the files with a read
/// error, and the folders that wait for those or for lost ones.
struct Casualties {
    /// Each draft and each folder keeps a descriptor open.
    private static let limit = 128

    private var files: ArraySlice<FileCopy> = []
    private var folders: [ObjectIdentifier: (sink: any Sink, entry: Entry)] = [:]
    private var draftCount = 0

    var hasRoom: Bool { folders.count < Self.limit }
    var fileCount: Int { files.count }
    var anyFolder: (any Sink)? { folders.values.first?.sink }

    func folder(for content: Manifest) -> (any Sink)? { folders[ObjectIdentifier(content)]?.sink }

    mutating func add(_ copy: FileCopy) {
        var copy = copy
        if copy.byteCount > 0, draftCount < Self.limit { draftCount += 1 } else { copy.discard() }
        files.append(copy)
    }

    /// Takes a folder that may get more files. `earlierCount` was the `fileCount` before it was filled.
    mutating func keepsOpen(_ sink: any Sink, for entry: Entry, filledSince earlierCount: Int) -> Bool {
        guard let content = entry.content,
            content.isIncomplete && hasRoom || files.dropFirst(earlierCount).contains(where: { $0.folder === sink })
        else { return false }
        folders[ObjectIdentifier(content)] = (sink, entry)
        return true
    }

    mutating func next() -> FileCopy? { files.popFirst() }

    /// Drops the files that are left, and returns the folders, which have yet to get their times.
    mutating func giveUp() -> [(sink: any Sink, entry: Entry)] {
        defer { self = Self() }
        return Array(folders.values)
    }
}
