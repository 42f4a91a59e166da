import FATEngine
import FATFormat
import FATSupport
import Glibc

/// Stops a program from copying two files onto one, when their names differ only in case.
///
/// A copier gives itself away: it makes a file with `O_EXCL`, renames it into place, or sets its time after writing it.
/// If it then truncates, removes or replaces that file under another spelling, it is about to lose it, and `mv` would go
/// on to remove the source. Any other program that saves under another spelling means the same file.
///
/// rsync takes a file that it finds under the source's spelling for its copy. Afterwards it would delete that, as a
/// stranger, under the one that a listing gives.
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
        /// Nil while the file has only been written.
        var job: Job?
        /// It has caused a refusal. Whoever tries again brings the same second file, whose namesake's source may be gone.
        var isContested = false

        /// What one `mv` has brought from elsewhere exists nowhere else, so the next one is no stranger to it.
        func isWork(of other: Job) -> Bool {
            job?.leader == other.leader || arrival == .copied && job?.command == .mv && other.command == .mv
        }
    }

    /// How an rsync has spelled a file.
    private struct Find {
        let leader: pid_t
        let spelling: Spelling

        func contradicts(_ other: Self) -> Bool { leader == other.leader && spelling != other.spelling }
    }

    /// Between one and two generations of marks are kept.
    private struct State {
        var young: [NodeID: Mark] = [:]
        var old: [NodeID: Mark] = [:]
        var listers: [NodeID: pid_t] = [:]
        var finds: [NodeID: Find] = [:]
        var lastWork = Uptime.now

        subscript(node: NodeID) -> Mark? { young[node] ?? old[node] }

        /// A file manager lives on, and what it did before a pause was another job.
        mutating func noteWork() {
            let now = Uptime.now
            if now - lastWork > CaseClashes.pause {
                (young, old) = (young.filter(\.value.isContested), old.filter(\.value.isContested))
            }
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
    private let jobs: Jobs
    private let hints: Hints

    init(on volume: LiveVolume, spellings: Spellings, broker: Broker, hints: Hints) {
        (self.volume, self.spellings, jobs, self.hints) = (volume, spellings, Jobs(asking: broker), hints)
    }

    /// For a removal, or a rename from `source`. A file may take its own name.
    func admitDisplacement(at place: Place, by thread: pid_t, from source: Place? = nil) throws(VolumeError) {
        guard spellings.hasVariety, let target = try entry(at: place),
            try source.flatMap(entry)?.status.id != target.status.id
        else { return }
        let spelling = spellings.spelling(of: place, storedAs: target.name)
        if source == nil, let find = state.withLock({ $0.finds[target.status.id] }), let job = jobs.job(of: thread),
            find.contradicts(Find(leader: job.leader, spelling: spelling))
        {
            hints.give(
                "rsync has tried to delete '\(place.name)', which it had taken for its copy under another spelling. "
                    + "Where only the case of a name has changed, use plain --delete.")
            throw VolumeError(EEXIST)
        }
        guard !target.status.isFolder else { return }
        if source == nil, place.name == target.name {
            // A program may remove what a listing gives it.
            let folder = spellings.node(place.parent)
            if !Spellings.isAlias(place.parent) || state.withLock({ $0.listers[folder] }) == thread { return }
        }
        let least: Arrival = source == nil ? .copied : .renamed
        if clashes(target.status.id, as: spelling, named: place.name, by: thread, least: least) {
            throw VolumeError(EEXIST)
        }
    }

    /// For a call that truncates a file, or opens it only to write over it, as `rsync --inplace` does.
    func admitOverwriting(of node: NodeID, as spelling: Spelling, by thread: pid_t, truncating: Bool)
        throws(VolumeError)
    {
        if clashes(node, as: spelling, named: nil, by: thread, least: truncating ? .renamed : .copied) {
            throw VolumeError(EEXIST)
        }
        state.withLock {
            let earlier = $0[node]
            var mark = Mark(thread: thread, spelling: spelling, arrival: .written)
            if let earlier, earlier.thread == thread { (mark.arrival, mark.job) = (earlier.arrival, earlier.job) }
            mark.isContested = earlier?.isContested == true
            $0.set(mark, on: node)
        }
    }

    /// For a file or folder that is found, or put in place, under another spelling.
    func noteFind(of entry: FolderEntry, at place: Place, by thread: pid_t) {
        guard !Spellings.isCanonical(place, storedAs: entry.name), let job = jobs.job(of: thread), job.command == .rsync
        else { return }
        let find = Find(leader: job.leader, spelling: spellings.spelling(of: place, storedAs: entry.name))
        state.withLock {
            if $0.finds.count >= 2 * Self.generationSize { $0.finds = [:] }
            let isSecondSpelling = $0.finds[entry.status.id]?.contradicts(find) == true
            $0.finds[entry.status.id] = isSecondSpelling ? Find(leader: job.leader, spelling: .several) : find
        }
    }

    /// For a folder that is opened under another spelling.
    func noteListing(of folder: NodeID, by thread: pid_t) {
        state.withLock {
            if $0.listers.count >= Self.generationSize { $0.listers = [:] }
            $0.listers[folder] = thread
        }
    }

    func noteNew(_ entry: FolderEntry, at place: Place, by thread: pid_t, isExclusive: Bool) {
        let spelling = spellings.spelling(of: place, storedAs: entry.name)
        var mark = Mark(thread: thread, spelling: spelling, arrival: .written)
        if isExclusive { (mark.arrival, mark.job) = (.copied, jobs.job(of: thread)) }
        state.withLock { $0.set(mark, on: entry.status.id) }
    }

    func noteMove(of entry: FolderEntry, from old: Place, to new: Place, by thread: pid_t) {
        let (node, spelling) = (entry.status.id, spellings.spelling(of: new, storedAs: entry.name))
        // A program that changes only the case of a name knows that both are one.
        let isRespelling =
            spellings.hasVariety && spellings.node(old.parent) == spellings.node(new.parent)
            && "\(old.name)".uppercased() == "\(new.name)".uppercased()
        guard !isRespelling, !entry.status.isFolder else { return forget(node) }
        noteFind(of: entry, at: new, by: thread)
        let job = jobs.job(of: thread)
        state.withLock {
            let arrival = max($0[node]?.arrival ?? .written, .renamed)
            $0.set(Mark(thread: thread, spelling: spelling, arrival: arrival, job: job), on: node)
        }
    }

    func noteGivenTime(of node: NodeID, by thread: pid_t) {
        let job = jobs.job(of: thread)
        state.withLock {
            guard var mark = $0[node], mark.thread == thread else { return }
            (mark.arrival, mark.job) = (.copied, job)
            $0.young[node] = mark
        }
    }

    /// However long one file takes, that is no pause.
    func noteWriting() { state.withLock { $0.lastWork = .now } }

    func forget(_ node: NodeID) { state.withLock { ($0.young[node], $0.old[node], $0.finds[node]) = (nil, nil, nil) } }

    private func entry(at place: Place) throws(VolumeError) -> FolderEntry? {
        let entry = try volume.lookup(place.name, in: spellings.node(place.parent))
        if let entry { volume.forget(entry.status.id) }
        return entry
    }

    /// Whether the thread's job has just copied `node` here under another spelling.
    private func clashes(
        _ node: NodeID, as spelling: Spelling, named name: FileName?, by thread: pid_t, least: Arrival = .renamed
    ) -> Bool {
        state.withLock { $0.noteWork() }
        guard var mark = state.withLock({ $0[node] }), mark.spelling != spelling else { return false }
        guard mark.isContested || mark.arrival >= least && jobs.job(of: thread).map(mark.isWork) == true else {
            return false
        }
        mark.isContested = true
        state.withLock { $0.set(mark, on: node) }
        hints.give(
            "A program has brought two names that differ only in case\(name.map { ", such as '\($0)'" } ?? ""). "
                + "The volume can hold only one, so the second was refused. Rename one of them at the source.")
        return true
    }
}
