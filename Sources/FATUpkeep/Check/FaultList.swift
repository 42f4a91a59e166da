import FATEngine
import FATFormat

/// What a survey has found so far, in order.
final class FaultList {
    var all: [Fault] = []

    func has(_ kind: FaultKind) -> Bool { all.contains { $0.kind == kind } }

    func note(_ kind: FaultKind, at place: Place? = nil, cluster: Cluster? = nil, count: Int = 0) {
        all.append(Fault(kind: kind, place: place, cluster: cluster, count: count))
    }

    /// Notes a fault of some slots, as one with the last fault if that is the same and lies just before.
    func extend(_ kind: FaultKind, over place: Place) {
        let start = lastFault(kind, before: place)?.slots.lowerBound
        if start != nil { all.removeLast() }
        note(kind, at: Place(folder: place.folder, slots: (start ?? place.slots.lowerBound)..<place.slots.upperBound))
    }

    func reclassify(before place: Place, _ kind: FaultKind, as newKind: FaultKind) {
        guard let earlier = lastFault(kind, before: place) else { return }
        all[all.count - 1] = Fault(kind: newKind, place: earlier)
    }

    private func lastFault(_ kind: FaultKind, before place: Place) -> Place? {
        guard let last = all.last, last.kind == kind, last.place?.folder == place.folder else { return nil }
        return last.place?.slots.upperBound == place.slots.lowerBound ? last.place : nil
    }

    /// Runs `body`. What cannot be read is one more fault, and the survey goes on.
    func reading(_ place: Place?, _ body: () throws(Halt) -> Void) throws(Halt) {
        do {
            try body()
        } catch {
            guard try error.failureUnlessWaiting().kind != .tooLarge else { throw error }
            if place != nil || !has(.unreadable) { note(.unreadable, at: place) }
        }
    }
}
