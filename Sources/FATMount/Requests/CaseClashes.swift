import FATEngine
import FATFormat
import FATSupport
import Glibc

/// Stops a program from copying two files onto one, when their names differ only in case.
///
/// A copier gives itself away: it makes a file with `O_EXCL`, renames it into place, or sets its time after writing it.
/// If it then truncates, removes or replaces that file under another spelling, it is about to lose it, and `mv` would go
/// on to remove the source. Any other program that saves under another spelling means the same file.
final class CaseClashes: Sendable {
    /// How a file came to its name, from the least to the surest sign of a copier.
    private enum Arrival: Comparable {
        case written
        /// A program may well remove, under any spelling, a file that it has only renamed.
        case renamed
        case copied
    }

    private struct Mark {
        let thread: pid_t
        let spelling: Spelling
        var arrival: Arrival
    }

    /// Between one and two generations of marks are kept.
    private struct State {
        var young: [NodeID: Mark] = [:]
        var old: [NodeID: Mark] = [:]
        var lastWork = Uptime.now

        subscript(node: NodeID) -> Mark? { young[node] ?? old[node] }

        /// A file manager lives on, and what it did before a pause was another job.
        mutating func noteWork() {
            let now = Uptime.now
            if now - lastWork > CaseClashes.pause { (young, old) = ([:], [:]) }
            lastWork = now
        }

        mutating func set(_ mark: Mark, on node: NodeID) {
            noteWork()
            if young.count >= CaseClashes.generationSize { (young, old) = ([:], young) }
            young[node] = mark
        }
    }

    private static let generationSize = 49_152
    private static let pause = Duration.seconds(60)

    private let state = Locked(State())
    private let volume: LiveVolume
    private let spellings: Spellings
    private let broker: Broker
    private let hints: Hints

    init(on volume: LiveVolume, spellings: Spellings, broker: Broker, hints: Hints) {
        (self.volume, self.spellings, self.broker, self.hints) = (volume, spellings, broker, hints)
    }

    /// A copier takes the second of two such folders for one that was there before, and would mix their files.
    func admitExclusiveFile(at place: Place, by thread: pid_t) throws(VolumeError) {
        for (folder, name, spelling) in spellings.aliases(downTo: place.parent)
        where clashes(folder, as: spelling, named: name, by: thread) {
            // EEXIST would only make it try other names.
            throw VolumeError(ENOTUNIQ)
        }
    }

    /// For a removal, or a rename from `source`. A file may take its own name.
    func admitDisplacement(at place: Place, by thread: pid_t, from source: Place? = nil) throws(VolumeError) {
        guard spellings.hasVariety, let target = try entry(at: place), !target.status.isFolder,
            try source.flatMap(entry)?.status.id != target.status.id
        else { return }
        let spelling = spellings.spelling(of: place, storedAs: target.name)
        if clashes(
            target.status.id, as: spelling, named: place.name, by: thread, least: source == nil ? .copied : .renamed)
        {
            throw VolumeError(EEXIST)
        }
    }

    func admitTruncation(of node: NodeID, as spelling: Spelling, by thread: pid_t) throws(VolumeError) {
        if clashes(node, as: spelling, named: nil, by: thread) { throw VolumeError(EEXIST) }
        state.withLock {
            let earlier = $0[node].flatMap { $0.thread == thread ? $0.arrival : nil }
            $0.set(Mark(thread: thread, spelling: spelling, arrival: earlier ?? .written), on: node)
        }
    }

    func noteNew(_ entry: FolderEntry, at place: Place, by thread: pid_t, isExclusive: Bool) {
        let spelling = spellings.spelling(of: place, storedAs: entry.name)
        let mark = Mark(thread: thread, spelling: spelling, arrival: isExclusive ? .copied : .written)
        state.withLock { $0.set(mark, on: entry.status.id) }
    }

    func noteMove(of entry: FolderEntry, from old: Place, to new: Place, by thread: pid_t) {
        let (node, spelling) = (entry.status.id, spellings.spelling(of: new, storedAs: entry.name))
        // A program that changes only the case of a name knows that both are one.
        let isRespelling =
            spellings.hasVariety && spellings.node(old.parent) == spellings.node(new.parent)
            && "\(old.name)".uppercased() == "\(new.name)".uppercased()
        guard !isRespelling, !entry.status.isFolder else { return forget(node) }
        state.withLock {
            $0.set(
                Mark(thread: thread, spelling: spelling, arrival: max($0[node]?.arrival ?? .written, .renamed)),
                on: node)
        }
    }

    func noteGivenTime(of node: NodeID, by thread: pid_t) {
        state.withLock {
            guard var mark = $0[node], mark.thread == thread else { return }
            mark.arrival = .copied
            $0.young[node] = mark
        }
    }

    /// However long one file takes, that is no pause.
    func noteWriting() { state.withLock { $0.lastWork = .now } }

    func forget(_ node: NodeID) { state.withLock { ($0.young[node], $0.old[node]) = (nil, nil) } }

    private func entry(at place: Place) throws(VolumeError) -> FolderEntry? {
        let entry = try volume.lookup(place.name, in: spellings.node(place.parent))
        if let entry { volume.forget(entry.status.id) }
        return entry
    }

    /// Whether the thread's program has just copied `node` here under another spelling.
    private func clashes(
        _ node: NodeID, as spelling: Spelling, named name: FileName?, by thread: pid_t, least: Arrival = .renamed
    ) -> Bool {
        state.withLock { $0.noteWork() }
        // All threads that our namespace hides show as 0.
        guard let mark = state.withLock({ $0[node] }), mark.arrival >= least, mark.spelling != spelling, thread != 0,
            mark.thread == thread || broker.program(of: thread).map({ $0 == broker.program(of: mark.thread) }) == true
        else { return false }
        hints.give(
            "A program has brought two names that differ only in case\(name.map { ", such as '\($0)'" } ?? ""). "
                + "The volume can hold only one, so the second was refused. Rename one of them at the source.")
        return true
    }
}
