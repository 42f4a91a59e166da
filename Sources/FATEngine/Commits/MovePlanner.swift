import FATFormat

/// Chooses the order in which a commit's records move, so that a file has two of them as seldom as FAT allows.
struct MovePlanner {
    let changes: Changes
    let edits: PhasedEdits
    /// Only a note can give back a file that has no record.
    let hasNote: Bool

    /// Sets the phase in which each old record goes. Returns the moves that take more than one write.
    func plan() throws(Halt) -> [NotedMove] {
        var noted: [NotedMove] = []
        // In order, so that the same operations always give the same bytes.
        let moves =
            changes.moves.isEmpty ? [] : changes.moves.values.sorted { $0.node.id.rawValue < $1.node.id.rawValue }
        for move in moves {
            guard let folder = move.node.parent, let index = folder.storage?.index else { continue }
            let slot = Int(move.node.slot)
            let record = try index.record(at: slot)
            guard !move.sharesSector(with: record.slots(at: slot), in: index) else {
                move.index.vacancies[move.slot]?.phase = .publish
                continue
            }
            // Of two records, a checker empties one, and the name that was replaced must never be that. A folder
            // replaces only an empty one, and is too much to have out of sight.
            var replaced: UInt32?
            if move.replaces, !move.node.isFolder, hasNote {
                replaced = move.node.isStored ? try index.slots.record(at: slot).metadata.fingerprint : 0
                move.index.vacancies[move.slot]?.phase = .link
            } else {
                edits.protect(at: move.slot, in: move.index.slots)
            }
            let keeper = NotedMove.Side(
                move.node.storableMetadata, named: record.name, at: index.slots.offset(of: slot))
            noted.append(move.noted(leftover: move.origin, keeper: keeper, replaced: replaced))
        }
        if let exchange = changes.exchange, let move = exchange.pivotMove {
            let (record, offset) = (exchange.standby.record, exchange.standby.slots.offset(of: exchange.standby.slot))
            let leftover = NotedMove.Side(record.metadata, named: record.name, at: offset)
            noted.append(move.noted(leftover: leftover, keeper: move.origin, replaced: nil))
        }
        return noted
    }
}

extension Move {
    fileprivate var origin: NotedMove.Side {
        .init(record.metadata, named: record.name, at: index.slots.offset(of: slot))
    }

    fileprivate func noted(leftover: NotedMove.Side, keeper: NotedMove.Side, replaced: UInt32?) -> NotedMove {
        NotedMove(record: record.bytes, runs: runs, leftover: leftover, keeper: keeper, replaced: replaced)
    }
}
