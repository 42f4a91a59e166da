import Storage

/// What a mount does about a volume that is not marked clean.
///
/// After an interrupted commit of ours it clears away every leftover. Another system's lost or overlong chain
/// may hold a recording, so on such a volume it resolves only the renames that bear our mark.
struct Mending {
    /// Sentences for the log.
    var notes: [String] = []
    /// Why writing could make things worse, as a phrase.
    var hazard: String?
    /// The volume is now marked clean.
    var isClean = false

    /// Throws only if the device fails while it is being changed. A cut at any write leaves what this can mend.
    static func perform(on structures: Structures, state: VolumeHeader.State) throws(VolumeError) -> Mending {
        let survey: Survey
        do { survey = try Survey(structures) } catch { return Mending(hazard: error.context) }
        return try perform(after: survey, state: state)
    }

    static func perform(after survey: Survey, state: VolumeHeader.State) throws(VolumeError) -> Mending {
        if state == .interruptedHere {
            if survey.faults.allSatisfy({ $0.kind.gravity <= .leftover }) { return try clearLeftovers(of: survey) }
            try survey.structures.header.setState(.dirtyElsewhere)
            try survey.structures.cache.barrier()
        }
        return try resolveRenames(of: survey, state: state)
    }

    private static func clearLeftovers(of survey: Survey) throws(VolumeError) -> Mending {
        let (tidier, cache) = (Tidier(survey: survey), survey.structures.cache)
        let scraps = survey.faults(.fragment, .staleLongName)
        let tails = survey.faults(.entriesPastEnd, .debrisPastEnd)
        try tidier.resolveTwins()
        try tidier.erase(scraps)
        try tidier.zero(tails)
        try tidier.correctParents(survey.faults(.wrongParent))
        try tidier.endChains(survey.faults(.longChain))
        try cache.barrier()
        let freeCount = try tidier.freeLostClusters()
        try cache.barrier()
        try tidier.copyTables()
        try tidier.storeSummary(freeCount: freeCount)
        try cache.barrier()
        try survey.structures.header.setState(.clean)
        try cache.barrier()

        let deeds = [
            ("settled", survey.faults(.twin, .renameMark).count, "rename"),
            ("removed", scraps.count + tails.count + survey.faults(.unfinishedRecord).count, "unfinished record"),
            ("ended", survey.faults(.longChain).count, "chain"),
            ("freed", survey.faults(.lostClusters).first?.count ?? 0, "cluster"),
        ]
        let list = deeds.filter { $0.1 > 0 }.map { "\($0) \(counted($1, $2))" }.joined(separator: ", ")
        let note = "The volume was not unmounted last time, and has been mended\(list.isEmpty ? "" : ": " + list)."
        return Mending(notes: [note], isClean: true)
    }

    private static func resolveRenames(of survey: Survey, state: VolumeHeader.State) throws(VolumeError) -> Mending {
        var mending = Mending()
        if let fault = survey.faults.first(where: { $0.kind.gravity == .hazard }) {
            mending.hazard = (survey.path(of: fault).map { $0.printable + ": " } ?? "") + survey.words(for: fault)
        }
        let renames = survey.faults(.twin, .renameMark)
        if !renames.isEmpty {
            let tidier = Tidier(survey: survey)
            let moved = Set(renames.compactMap(\.cluster))
            try tidier.resolveTwins()
            try tidier.correctParents(survey.faults(.wrongParent).filter { $0.cluster.map(moved.contains) == true })
            try survey.structures.cache.barrier()
            mending.notes.append("Settled \(counted(renames.count, "interrupted rename")).")
        }
        let hasFaults = survey.faults.contains { !$0.kind.isRemark && ![.dirty, .twin].contains($0.kind) }
        let advice = "Unmount it and run `swiftfat check --repair`."
        if state == .interruptedHere {
            mending.notes.append("The volume has damage that no interrupted write explains. " + advice)
        } else if state == .dirtyElsewhere {
            mending.notes.append("The volume was left marked dirty, and stays so until it is checked. " + advice)
        } else if hasFaults {
            mending.notes.append("The volume has faults. " + advice)
        }
        return mending
    }
}
