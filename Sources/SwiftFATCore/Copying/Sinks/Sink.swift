import FATEngine
import FATFormat
import FATSupport
import FATUpkeep

/// One folder that receives a copy. It only carries out what the ``CopyPlan`` and the ``Copier`` decide.
protocol Sink: AnyObject {
    /// For messages.
    var path: String { get }
    /// Nil unless it is known to be FAT or exFAT.
    var rules: FileRules? { get }
    /// If it never lets a name land before its file's bytes: the commit that takes what was just done, and the last
    /// that is durable. If this is nil, drafts need a flush before they get their names.
    var commitNumbers: (due: Int, done: Int)? { get }

    func occupant(of name: FileName) throws(VolumeError) -> Occupant?
    /// Whether both names lead to one file that is there. This is asked only if there are no `rules`.
    func takesForOne(_ name: FileName, _ other: FileName) -> Bool
    /// Opens a file that is there, to compare it. Nil if that cannot be done.
    ///
    /// With `afresh`, it is made durable, and read from no cache.
    func open(_ name: FileName, afresh: Bool) throws(VolumeError) -> CopyReader?

    /// Makes a folder, or takes the one that is there.
    func folder(named name: FileName, isNew: Bool) throws(VolumeError) -> any Sink
    /// Starts a file, which is to be published under the entry's name or under another.
    func draft(for entry: Entry) throws(VolumeError) -> any Draft
    /// Gives this folder the entry's time and attributes.
    func stamp(like entry: Entry) throws(VolumeError)
    /// Removes the drafts in this folder that provably nobody will finish.
    func removeAbandonedDrafts()
    /// Returns once all that the copy has written, in any of its folders, is durable.
    func flush() throws(VolumeError)
    /// The same for the drafts' bytes, which are then read from their disk and from no cache.
    func forgetData() throws(VolumeError)
    /// Pushes the drafts' bytes out of the card's own cache, which no command empties.
    func displaceCardCache() throws(VolumeError)
    /// This folder as the next program will find it, if later writes can have spoilt earlier ones.
    func freshView() throws(VolumeError) -> (any Sink)?
}

/// Fills a buffer with the bytes of a copy, from an offset on.
typealias CopyReader = (UnsafeMutableRawBufferPointer, _ offset: Int) throws(VolumeError) -> Void

extension Sink {
    var rules: FileRules? { nil }
    var commitNumbers: (due: Int, done: Int)? { nil }
    func takesForOne(_ name: FileName, _ other: FileName) -> Bool { false }
    func open(_ name: FileName, afresh: Bool) -> CopyReader? { nil }
    func displaceCardCache() {}
    func forgetData() throws(VolumeError) { try flush() }
    func freshView() -> (any Sink)? { nil }
}

/// What has a name in a ``Sink``.
struct Occupant {
    var isFolder = false
    /// Nil for anything but a plain file.
    var size: Int?
    /// The times that would be stored as the one that it has.
    var times: ClosedRange<Timestamp>?
    var link: SymbolicLink?
    /// Why nothing may take its place.
    var protection: String?
}

/// A file that nobody can take for whole until it is published. If it is dropped before that, it is removed.
protocol Draft: AnyObject {
    /// The pieces come in order.
    func write(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws(VolumeError)
    /// Gives it the entry's time and attributes.
    func finish() throws(VolumeError)
    /// Opens it once it is finished, to compare it. Nil if that cannot be done.
    func open() -> CopyReader?
    func publish(as name: FileName, replacing: Bool) throws(VolumeError)
}

extension Draft {
    func open() -> CopyReader? { nil }
}
