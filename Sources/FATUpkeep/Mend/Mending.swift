import FATEngine
import FATFormat
import FATSupport

/// What a mount does about a volume that is not marked clean, or that bears traces of a commit of ours.
///
/// It changes only what it can prove to be ours: what the commit's note accounts for, and the second records that
/// moves leave. Anything else may be another system's half-written recording, and is kept for a repair.
struct Mending: StructuresUser {
    /// Folders are settled before what only one of their records leads to, and strays come last.
    private static let mostRounds = 8
    private static let advice = "Unmount it and run `swiftfat check --repair`."

    /// Sentences for the log.
    var remarks: [String] = []
    /// Why writing could make things worse, as a phrase.
    var hazard: String?
    /// There is more for a repair to do than to clear a flag.
    var leavesFaults = false

    let structures: Structures
    private let notebook: Notebook

    /// Whether a volume that can be written bears traces of a commit of ours.
    static func isDue(on structures: Structures) throws(Halt) -> Bool {
        guard !structures.layout.isFromBackup, structures.ledger != nil else { return false }
        return try structures.header.hasMark() || Notebook(structures).hasNote
    }

    /// Throws only if the device fails while it is being changed. A cut at any write leaves what this can mend.
    init(of structures: Structures) throws(Halt) {
        (self.structures, notebook) = (structures, Notebook(structures))
        let state = try header.state()
        var (note, replay): (CommitNote?, Replay?)
        do throws(Halt) {
            note = try halting(try notebook.note())
            if let note { replay = try Replay(of: note, on: structures) }
        } catch {
            // What could not be read may be readable next time, and the note is then still at hand.
            if case let failure = try error.failureUnlessWaiting(), !failure.isDamage {
                hazard = failure.context
                return
            }
        }
        if let replay {
            try replay.perform(on: structures)
            if replay.hasWork { remarks.append(Self.words(for: replay)) }
            let stated = header.summary()?.freeCount
            let isUndisturbed = stated == replay.note.statedFreeCount || stated == replay.freeCount
            if state == .interruptedHere, isUndisturbed {
                if !replay.hasWork { remarks.append("The volume was not unmounted last time, and is sound.") }
                try conclude(freeCount: replay.freeCount)
                return
            }
            if state == .clean, !replay.hasWork {
                try conclude(freeCount: nil, storesCount: false)
                return
            }
        }
        try lookOver(state: state, note: replay == nil ? note : nil)
    }

    private static func words(for replay: Replay) -> String {
        "The volume was not unmounted last time, and has been mended: its last commit was "
            + (replay.undoes ? "undone" : "finished")
            + (replay.freedCount > 0 ? ", which freed \(counted(replay.freedCount, "cluster"))." : ".")
    }

    private func conclude(freeCount: Int?, storesCount: Bool = true) throws(Halt) {
        let possibleCount = freeCount.flatMap { (0...structures.layout.clusterCount).contains($0) ? $0 : nil }
        if storesCount { header.store(freeCount: possibleCount) }
        try header.markClean()
        notebook.erase()
    }

    /// With no proof for the commit as a whole, reads the whole volume, settles moves, and frees nothing.
    private mutating func lookOver(state: VolumeHeader.State, note: CommitNote?) throws(Halt) {
        if state == .interruptedHere {
            // A cut may have left the flag in one FAT only.
            try header.setTableFlag(isDirty: true)
            try structures.cache.barrier()
        }
        guard let survey = try surveyOnceSettled(by: note) else { return }
        if let fault = survey.faults.first(where: { $0.kind.gravity == .hazard }) {
            hazard = (survey.path(of: fault).map { $0.printable + ": " } ?? "") + survey.words(for: fault)
        }
        guard !survey.has(.unreadable) else { return }

        let isSound = survey.faults.allSatisfy { $0.kind.isRemark || $0.kind.gravity == .cosmetic }
        leavesFaults = !isSound
        switch state {
        case .interruptedHere where isSound, .clean where isSound:
            if state != .clean { remarks.append("The volume was not unmounted last time, and is sound.") }
            return try conclude(freeCount: survey.freeCount)
        case .interruptedHere, .clean:
            try header.setState(.dirtyElsewhere)
            remarks.append("The volume has leftovers that may be another system's, and they are kept. " + Self.advice)
        case .dirtyElsewhere:
            if try header.hasMark() { try header.setBootFlag(.dirtyElsewhere) }
            remarks.append("The volume was left marked dirty, and stays so until it is checked. " + Self.advice)
        case .unknown:
            if survey.faults.contains(where: { !$0.kind.isRemark }) {
                remarks.append("The volume has faults. " + Self.advice)
            }
        }
        try structures.cache.barrier()
        notebook.erase()
    }

    /// Nil, with a ``hazard``, if the volume cannot be looked over.
    private mutating func surveyOnceSettled(by note: CommitNote?) throws(Halt) -> Survey? {
        for round in 0...Self.mostRounds {
            let (survey, reunion): (Survey, Reunion)
            do throws(Halt) {
                survey = try Survey(structures)
                // A record out of sight may be the one that counts.
                guard round < Self.mostRounds, !survey.has(.unreadable) else { return survey }
                reunion = try Reunion(in: survey, note: note)
            } catch {
                hazard = try error.failureUnlessWaiting().context
                break
            }
            guard try reunion.settle() > 0 else { return survey }
            if round == 0 { remarks.append("Settled what an interrupted rename had left.") }
            remarks += reunion.casualties.prefix(20).map {
                "\($0.printable) is gone: another system deleted it under the other name that a cut had left it, and used its space."
            }
        }
        return nil
    }
}
