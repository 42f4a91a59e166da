import FATFormat
import FATSupport
import FATUpkeep

/// The deleted files and folders that have one verdict, in a folder of that name.
///
/// Reading a file may lower its verdict. It then counts as changed, and is left to the source of its new one.
final class RemainsSource: Source {
    let top: Entry
    /// By the numbers of the finds.
    private(set) var readErrors: [Int: VolumeError] = [:]
    private let undeleter: Undeleter
    private let verdict: DeletedFile.Verdict

    init(_ numbers: [Int], judged verdict: DeletedFile.Verdict, by undeleter: Undeleter) {
        (self.undeleter, self.verdict) = (undeleter, verdict)
        let root = Manifest(origin: "/")
        top = Manifest(origin: "").add(verdict.rawValue.utf8, modified: .now, content: root)
        var folders: [[UInt8]: Manifest] = [:]
        for number in numbers {
            let (file, steps) = (undeleter.file(number), undeleter.steps(to: number))
            // As text, a name has no lone surrogate, and so the path that is reported leads to the file.
            let folder = steps.dropLast(file.kind == .file ? 1 : 0).reduce(root) { parent, step in
                let path = parent.origin.appendingPathName("\(step.name)")
                if let known = folders[Array(path.utf8)] { return known }
                let folder = Manifest(origin: path)
                parent.add("\(step.name)".utf8, modified: step.modified ?? .now, content: folder, token: number)
                folders[Array(path.utf8)] = folder
                return folder
            }
            guard file.kind == .file, let name = steps.last?.name else { continue }
            folder.add("\(name)".utf8, size: file.size, modified: file.modified, token: number)
        }
    }

    func isOne(_ file: Entry, _ other: Entry) -> Bool { false }

    func read(_ entry: Entry, _ style: ReadingStyle, into consume: Filling.Consumer) throws(VolumeError) {
        func requireVerdict() throws(VolumeError) {
            guard undeleter.verdict(on: entry.token) == verdict else { throw .changed }
        }
        var offset = 0
        readErrors[entry.token] = try undeleter.read(entry.token) { bytes throws(VolumeError) in
            try requireVerdict()
            try consume(bytes, offset)
            offset += bytes.count
        }
        try requireVerdict()
    }
}
