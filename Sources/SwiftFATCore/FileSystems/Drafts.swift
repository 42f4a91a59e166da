import FATSupport
import Glibc

/// The name of a file that is still being written. This is a stored format.
///
/// It is `.swiftfat-PID-SCOPE-RANDOM.part`, where the last two have 16 hex digits each.
struct DraftName {
    static let (prefix, suffix) = (".swiftfat-", ".part")

    /// Where our process id means us: this boot of this kernel, and this namespace. Without /proc, nobody shares it.
    static let ownScope: String = {
        guard let boot = SystemFiles.text(at: "/proc/sys/kernel/random/boot_id"),
            let bootNumber = UInt64(boot.filter(\.isHexDigit).suffix(16), radix: 16),
            let namespace = SystemFiles.status(of: "/proc/self/ns/pid")
        else { return randomField() }
        return String(hex: bootNumber ^ UInt64(namespace.st_ino), digits: 16)
    }()

    private let author: pid_t
    private let scope: Substring

    /// Nil for any other name.
    init?(_ name: String) {
        guard name.hasPrefix(Self.prefix), name.hasSuffix(Self.suffix) else { return nil }
        let fields = name.dropFirst(Self.prefix.count).dropLast(Self.suffix.count).split(separator: "-")
        guard fields.count == 3, fields.dropFirst().allSatisfy({ $0.count == 16 }),
            let author = pid_t(fields[0])
        else { return nil }
        (self.author, scope) = (author, fields[1])
    }

    static func make(author: pid_t = getpid(), scope: String = ownScope, serial: String = randomField()) -> String {
        "\(prefix)\(author)-\(scope)-\(serial)\(suffix)"
    }

    /// False also if there is no telling.
    var hasLostAuthor: Bool { scope == Self.ownScope[...] && kill(author, 0) != 0 && errno == ESRCH }

    static func randomField() -> String { String(hex: UInt64.random(in: 0 ... .max), digits: 16) }
}

/// Names for many drafts, as C strings. They count on from a random one, which spares each two system calls.
struct DraftNames {
    /// Those of `String(hex:digits:)`, each followed by the next.
    private static let digits = Array("0123456789ABCDEF0".utf8CString)
    private var last = Array(DraftName.make().utf8CString)

    mutating func next() -> [CChar] {
        for place in last.indices.dropLast(DraftName.suffix.utf8.count + 1).suffix(16).reversed() {
            last[place] = Self.digits[(Self.digits.firstIndex(of: last[place]) ?? 0) + 1]
            if last[place] != Self.digits[0] { break }
        }
        return last
    }
}

/// Removes from a folder of this machine the drafts that provably nobody will finish.
func removeAbandonedHostDrafts(in folder: Int32) {
    for name in hostDrafts(in: folder) where DraftName(name)?.hasLostAuthor == true {
        removeHostDraft(name, in: folder)
    }
}

/// It is a file, a link, or a ``Stage`` with more of those.
func removeHostDraft(_ name: String, in folder: Int32) {
    guard unlinkat(folder, name, 0) != 0, errno == EISDIR,
        let stage = try? Descriptor(name: name, in: folder, flags: O_RDONLY | O_DIRECTORY | O_NOFOLLOW)
    else { return }
    withExtendedLifetime(stage) { for draft in hostDrafts(in: stage.number) { unlinkat(stage.number, draft, 0) } }
    unlinkat(folder, name, AT_REMOVEDIR)
}

private func hostDrafts(in folder: Int32) -> [String] {
    SystemFiles.names(in: ".", below: folder, startingWith: DraftName.prefix).filter { DraftName($0) != nil }
}

/// The drafts that have been made on a volume since it was opened, and are still there.
///
/// Nobody else can write to a volume that we have open, so any other draft on it has no writer.
final class OwnDrafts: Sendable {
    private let names = Locked<Set<String>>([])

    func note(_ name: String) { if DraftName(name) != nil { _ = names.withLock { $0.insert(name) } } }
    func forget(_ name: String) { _ = names.withLock { $0.remove(name) } }
    func isAbandoned(_ name: String) -> Bool { DraftName(name) != nil && names.withLock { !$0.contains(name) } }

    /// The same from run to run, as an image's bytes must be. So a draft that a cut has left gives way to the next.
    func makeRepeatableName() -> String {
        names.withLock { names in
            let row = (0...).lazy.map {
                DraftName.make(author: 0, scope: String(hex: 0, digits: 16), serial: String(hex: $0, digits: 16))
            }
            return names.insert(row.first { !names.contains($0) }!).memberAfterInsert
        }
    }
}

extension FileSystem {
    /// A new file beside `target`, with the mode of any that it is to replace, which may be private.
    func openDraft(for target: Path) async throws(VolumeError) -> (path: String, file: any OpenFile) {
        let path = "\(target.parent.appending(DraftName.make()))"
        let file = try await open(path, for: .creating)
        await (self as? HostFolder)?.copyMode(of: "\(target)", to: path)
        return (path, file)
    }

    func discard(_ draft: (path: String, file: any OpenFile)) async {
        try? await draft.file.close()
        try? await remove(draft.path)
    }

    /// Removes those of a folder's `items` that are drafts which provably nobody will finish.
    func removeAbandonedDrafts(among items: [FileInfo], in folder: String) async {
        for item in items where item.kind == .file {
            guard (self as? Volume)?.drafts.isAbandoned(item.name) ?? (DraftName(item.name)?.hasLostAuthor == true)
            else { continue }
            try? await remove(folder.appendingPathName(item.name))
        }
    }
}
