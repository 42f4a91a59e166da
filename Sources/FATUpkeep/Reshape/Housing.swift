import FATFormat
import FATSupport

/// Finds one run for each of some files, and moves as little else as it can. It only plans.
struct Housing {
    /// Clusters that stay side by side. Those with no holding never move.
    private struct Block {
        let id: Int?
        var position = 0
        var run: Run
        var isMoved = false
    }

    /// The files for which no stretch between what cannot move is long enough.
    private(set) var homeless: [Int] = []
    private var blocks: [Block]
    private let holdings: Holdings

    /// The pieces of each holding that is to move, in order.
    var plan: [Int: [Mover.Piece]] {
        blocks.filter(\.isMoved).sorted { $0.position < $1.position }.reduce(into: [:]) { plan, block in
            if let id = block.id { plan[id, default: []].append(Mover.Piece(position: block.position, run: block.run)) }
        }
    }

    init(_ files: [Int], in holdings: Holdings) {
        self.holdings = holdings
        blocks = holdings.strays.map { Block(id: nil, run: $0) }
        let chosen = Set(files)
        for (id, holding) in holdings.all.enumerated() where !chosen.contains(id) {
            let stays = id == Holdings.root || holding.isPinned || holding.isSystemFile
            blocks += Mover.Piece.row(holding.runs).map {
                Block(id: stays ? nil : id, position: $0.position, run: $0.run)
            }
        }
        var rest = files.sorted { (holdings[$0].clusterCount, $1) > (holdings[$1].clusterCount, $0) }
        var claimed = SpaceMap(count: holdings.layout.clusterCount, taken: blocks.map(\.run))
        rest.removeAll { keepLongestRun(of: $0, in: &claimed) }
        // Space that is free now takes a file with one copy. The rest has pieces in it that must go first.
        var free = holdings.space
        free.take(claimed.takenRuns)
        rest = fit(rest, into: free.freeRuns, claiming: &claimed)
        rest = fit(rest, into: claimed.freeRuns, claiming: &claimed)
        if !rest.isEmpty, !makeRoom(for: rest) { homeless = rest.filter { !makeRoom(for: [$0]) } }
    }

    private mutating func keepLongestRun(of id: Int, in claimed: inout SpaceMap) -> Bool {
        let (runs, count) = (holdings[id].runs, holdings[id].clusterCount)
        guard let longest = runs.firstIndex(where: { 2 * $0.count >= count }),
            case let place = Range(
                start: runs[longest].lowerBound.index - Array(runs[..<longest]).clusterCount, count: count),
            claimed.isFree(place)
        else { return false }
        blocks.append(Block(id: id, run: Run(indexes: place), isMoved: true))
        claimed.take([Run(indexes: place)])
        return true
    }

    /// Gives each file the shortest gap that holds it. Returns those that none does.
    private mutating func fit(_ files: [Int], into gaps: [Run], claiming claimed: inout SpaceMap) -> [Int] {
        var gaps = gaps.sorted { $0.count < $1.count }
        func firstGap(holding count: Int) -> Int { gaps.firstIndex(past: { $0.count < count }) }
        return files.filter { id in
            let count = holdings[id].clusterCount
            guard case let index = firstGap(holding: count), index < gaps.count else { return true }
            let gap = gaps.remove(at: index)
            gaps.insert(gap.dropFirst(count), at: firstGap(holding: gap.count - count))
            blocks.append(Block(id: id, run: gap.prefix(count), isMoved: true))
            claimed.take([gap.prefix(count)])
            return false
        }
    }

    /// Closes up the neighbouring gaps that have the least between them, and puts the files into the one that results.
    private mutating func makeRoom(for files: [Int]) -> Bool {
        blocks.sort { $0.run.lowerBound < $1.run.lowerBound }
        let needed = files.reduce(0) { $0 + holdings[$1].clusterCount }
        let gaps = (0...blocks.count).map { index in
            let end = index < blocks.count ? blocks[index].run.lowerBound.index : holdings.layout.clusterCount
            return (index > 0 ? blocks[index - 1].run.upperBound.index : 0)..<end
        }
        var best: (blocks: Range<Int>, cost: Int)?
        var (first, room, cost) = (0, 0, 0)
        for last in gaps.indices {
            if last > 0, blocks[last - 1].id == nil { (first, room, cost) = (last, 0, 0) }
            if last > first { cost += blocks[last - 1].run.count }
            room += gaps[last].count
            while first < last, room - gaps[first].count >= needed {
                (room, cost, first) = (room - gaps[first].count, cost - blocks[first].run.count, first + 1)
            }
            if room >= needed, cost < best?.cost ?? .max { best = (first..<last, cost) }
        }
        guard let slid = best?.blocks else { return false }
        var next = Cluster(index: gaps[slid.lowerBound].lowerBound)
        for index in slid {
            (blocks[index].run, blocks[index].isMoved) = (Run(start: next, count: blocks[index].run.count), true)
            next = blocks[index].run.upperBound
        }
        for id in files {
            blocks.append(Block(id: id, run: Run(start: next, count: holdings[id].clusterCount), isMoved: true))
            next = next.advanced(by: holdings[id].clusterCount)
        }
        return true
    }
}
