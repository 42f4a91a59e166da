import FATFormat
import FATSupport
import Testing

@testable import FATEngine
@testable import FATMount

/// Orders of requests that a crowd brings about only once in a million calls.
struct SpellingsTests {
    private let spellings = Spellings()
    private let old = Place(parent: 10, name: FileName("a"))
    private let new = Place(parent: 20, name: FileName("a"))
    private let folder = NodeID(rawValue: 30)
    private let other = NodeID(rawValue: 40)

    /// Whether a lookup gives the folder's own id.
    @discardableResult
    private func look(for id: NodeID, at place: Place, isOwn: Bool = true) -> Bool {
        let status = FileStatus(
            id: id, parent: nil, size: 0, allocatedSize: 0, firstCluster: 0, attributes: .folder, created: .now,
            modified: .now, accessed: .now, hasProgramName: false)
        return spellings.inode(for: FolderEntry(name: place.name, status: status), at: place, isOwn: isOwn)
            == id.rawValue
    }

    @Test func `A folder's own id follows it to another parent`() {
        look(for: folder, at: old)
        spellings.noteMove(from: old, to: new.parent, of: [folder])
        #expect(look(for: folder, at: new))
        #expect(!look(for: folder, at: old))
    }

    @Test(arguments: [[true, false], [false, true]])
    func `If the kernel may have moved an alias instead, the own id is not given until it is forgotten`(lookups: [Bool])
    {
        for isOwn in lookups { look(for: folder, at: old, isOwn: isOwn) }
        spellings.noteMove(from: old, to: new.parent, of: [folder])
        #expect(!look(for: folder, at: old))
        #expect(!look(for: folder, at: new))
        spellings.forget(folder.rawValue, count: 1)
        #expect(look(for: folder, at: new))
    }

    @Test func `Nor if it may have moved a stale name of another folder`() {
        for id in [folder, other] { look(for: id, at: old) }
        spellings.noteMove(from: old, to: new.parent, of: [folder, other])
        for id in [folder, other] { #expect(!look(for: id, at: old) && !look(for: id, at: new)) }
    }

    @Test func `A rename within one parent leaves no doubt`() {
        for isOwn in [true, false] { look(for: folder, at: old, isOwn: isOwn) }
        spellings.noteMove(from: old, to: old.parent, of: [folder])
        #expect(look(for: folder, at: old))
    }
}
