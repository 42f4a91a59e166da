import CFATFuse
import FATEngine
import FATFormat
import FATSupport

extension RequestHandler {
    static let renameExchange: UInt32 = 2

    func exchange(_ request: Request, _ one: Place, with other: Place) throws(VolumeError) {
        let (first, second) = try volume.exchange(
            one.name, in: spellings.node(one.parent), with: other.name, in: spellings.node(other.parent))

        // The kernel swaps its own two entries, even if they were stale. Any other that it has is now stale too.
        let moves = [
            (from: one, entry: first, to: other, storedName: second.name, strays: Set(staleNames.nodes(at: one))),
            (from: other, entry: second, to: one, storedName: first.name, strays: Set(staleNames.nodes(at: other))),
        ]
        for (old, entry, new, storedName, strays) in moves {
            let (node, wasCached) = (entry.status.id, Spellings.isCanonical(old, storedAs: entry.name))
            spellings.noteMove(from: old, to: new.parent, of: strays + (wasCached ? [node] : []))
            for stray in strays { dropName(new.name, in: new.parent, of: stray) }
            if !wasCached {
                dropName(entry.name, in: spellings.node(old.parent).rawValue, of: node)
            } else if !Spellings.isCanonical(new, storedAs: storedName) {
                dropName(new.name, in: new.parent, of: node)
            }
            // With `showexec`, the mode goes by the name.
            kernel.dropAttributes(of: node)
            didChangeAttributes(of: old.parent)
            clashes.forget(node)
        }
        try finishChange()
        request.succeed()
    }
}
