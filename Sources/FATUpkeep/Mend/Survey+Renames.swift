import FATEngine
import FATSupport

/// What mending and repair both do about a rename that was cut off.
extension Survey {
    /// Leaves each renamed file with one record and no mark, and gives the folders in `moved` their parents.
    func settleRenames(reparenting moved: [Fault] = []) throws(Halt) {
        // A record out of sight may be the twin, and the mark is all that would tell the two from a cross-link.
        try settle(faults(.twin, .unfinishedRecord) + moved + (has(.unreadable) ? [] : faults(.renameMark)))
    }

    /// Puts the edits for such faults on the device in order, so many at a time that memory stays bounded.
    func settle(_ faults: [Fault]) throws(Halt) {
        try faults.indices.forEachPiece(of: 2048) { piece throws(Halt) in
            let edits = PhasedEdits(structures)
            for fault in faults[piece] {
                guard let place = fault.place else { continue }
                let slots = try tree.slots(of: place.folder)
                switch fault.kind {
                case .renameMark: edits.clearMark(at: place.slots.lowerBound, in: slots)
                case .wrongParent: edits.setParent(tree.dotDotValue(of: place.folder), in: slots)
                default: edits.remove(place.slots, from: slots)
                }
            }
            try edits.write()
        }
    }
}
