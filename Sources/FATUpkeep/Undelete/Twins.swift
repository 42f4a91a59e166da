import FATEngine
import FATFormat

extension Finds {
    /// A rename leaves a deleted record behind, for a file that was never deleted under that name.
    func settleTwins(on structures: Structures) {
        // The upper half of the number may be gone.
        func key(_ metadata: Metadata) -> SIMD2<Int> {
            [Int(metadata.firstCluster & 0xFFFF), metadata.created.wallClock]
        }
        var byKey: [SIMD2<Int>: [Int32]] = [:]
        for (index, find) in items.enumerated() {
            if find.metadata.firstCluster == 0, find.metadata.size == 0 {
                items[index].isLeftover = find.metadata.isSuperseded
            } else if byKey[key(find.metadata), default: []].count < 64 {
                byKey[key(find.metadata), default: []].append(Int32(index))
            }
        }
        guard !byKey.isEmpty else { return }

        // What cannot be read here has been reported by the first walk.
        _ = try? structures.forEachRecord(skippingUnreadable: true) { _, live in
            for index in byKey[key(live.metadata)]?.map(Int.init) ?? [] {
                let old = items[index].metadata
                guard old.isFolder == live.metadata.isFolder,
                    old.isSuperseded || old.isFolder || old.size == live.metadata.size,
                    items[index].possibleStarts(on: structures).contains(where: {
                        $0.number == live.metadata.firstCluster
                    })
                else { continue }
                items[index].noteLivingOn(as: live.name)
            }
        }
        // Only our mark tells which of two deleted records came first. Without it they are rivals.
        for group in byKey.values.lazy.map({ $0.map(Int.init) }) where group.count > 1 {
            for index in group where items[index].metadata.isSuperseded {
                let old = items[index].metadata
                guard group.contains(where: { items[$0].metadata.isLaterRecord(than: old) }) else { continue }
                items[index].isLeftover = true
            }
        }
    }
}

extension Metadata {
    fileprivate func isLaterRecord(than marked: Self) -> Bool {
        !isSuperseded && firstCluster == marked.firstCluster && created == marked.created && isFolder == marked.isFolder
    }
}
