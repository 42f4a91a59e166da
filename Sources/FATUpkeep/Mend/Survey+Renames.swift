import FATEngine
import FATSupport

/// What mending and repair both do about a rename that was cut off.
extension Survey {
    /// Leaves each renamed file with one record and no mark, and gives the folders in `moved` their parents.
    func settleRenames(reparenting moved: [Fault] = []) throws(Halt) {
        // A record out of sight may be the twin, and the mark is all that would tell the two from a cross-link.
        let marks = has(.unreadable) ? [] : faults(.renameMark)
        try (faults(.twin, .unfinishedRecord) + moved + marks).write(to: structures) { fault, edits throws(Halt) in
            guard let place = fault.place else { return }
            let slots = try tree.slots(of: place.folder)
            switch fault.kind {
            case .renameMark: edits.clearMark(at: place.slots.lowerBound, in: slots)
            case .wrongParent: edits.setParent(tree.dotDotValue(of: place.folder), in: slots)
            default: edits.remove(place.slots, from: slots)
            }
        }
    }
}

extension [Fault] {
    /// Puts the edits for these faults on the device in order, so many at a time that memory stays bounded.
    func write(to structures: Structures, _ plan: (Fault, PhasedEdits) throws(Halt) -> Void) throws(Halt) {
        try indices.forEachPiece(of: 2048) { piece throws(Halt) in
            let edits = PhasedEdits(structures)
            for fault in self[piece] { try plan(fault, edits) }
            try edits.write()
        }
    }
}
