import FATFormat
import FATSupport

/// What is where in one folder, and what the next commit has to change there.
///
/// Names are known only by their keys. The records themselves stay in the sector cache, or are drafts.
final class FolderIndex {
    /// Slots whose record is still on the disk, and goes with the next commit.
    struct Vacancy {
        let slots: Range<Int>
        /// The file lives on under another record.
        let isSuperseded: Bool
        /// The file is deleted, and can be got back for as long as the slots are left alone.
        let isWorthSparing: Bool
        var phase = Phase.withdraw

        /// A folder that goes keeps its records, unless their files live on.
        func isErased(from folder: Node) -> Bool { isSuperseded || !folder.isRemoved }
    }

    var slots: FolderSlots
    private(set) var recordCount = 0
    private(set) var used: BitSet
    private var starts: BitSet
    private var slotByKey: [NumberKey: Int32] = [:]
    /// Further records with a key that is taken, which is all but always a duplicate name.
    private var collisions: [Int: [Int32]] = [:]
    /// Slots that have come free, oldest first.
    private var freed: [Range<Int>] = []
    /// For each record length, how far the folder and the freed slots have been searched in vain.
    private var searched: [(slot: Int, freed: Int)] = []
    /// Nil if any unused slot will do.
    let spared: SparedSlots?

    /// Where each orphaned long name starts, by the slot after it.
    private var orphanStarts: [Int: Int] = [:]

    /// Where the end mark belongs, and where it is as of the last commit.
    private(set) var end = 0
    private(set) var storedEnd = 0
    var label: (slot: Int, name: FileName)?
    /// Clusters owned by entries that are not files, to be freed with the folder.
    private(set) var strayAllocations: [Allocation] = []
    private(set) var damagedRecordCount = 0
    /// Why some of the folder could not be read.
    var fault: VolumeError?
    /// Where the device would not give a sector.
    private(set) var unreadableSlots: [Int] = []
    /// Records with the mark of a rename that was cut.
    private(set) var markedSlots: [Int] = []

    var drafts = DraftRecords()
    /// Single slots to be stored as they are.
    var looseSlots: [Int: [UInt8]] = [:]
    /// By the record's first slot.
    var vacancies: [NumberKey: Vacancy] = [:]
    /// The first slot of the vacancy that still has each name.
    var vacatedKeys: [NumberKey: Int] = [:]
    /// Slots of a vacancy that the new record of the same file has taken over.
    private var inherited: Set<Int> = []
    /// How many slots the disk knows. Those beyond are out of sight until they are published.
    private(set) var storedSlotCount: Int
    var isChanged = false
    var lastUse = 0

    private let records: any RecordFormat
    private let upcase: UpcaseTable

    init(empty slots: FolderSlots, sparing spared: SparedSlots?) {
        (self.slots, self.spared, storedSlotCount) = (slots, spared, 0)
        (records, upcase) = (slots.structures.records, slots.structures.records.upcase)
        used = BitSet(count: slots.count)
        starts = used
    }

    /// Reads a folder. A sector that cannot be read costs only the records in it.
    convenience init(reading slots: FolderSlots, sparing spared: SparedSlots?) throws(Halt) {
        self.init(empty: slots, sparing: spared)
        var (slot, failures) = (0, FolderSlots.Failures())
        while let item = try slots.readableItem(from: &slot, failures: &failures) {
            guard case .record(var record) = item else {
                note(item, at: slot)
                slot += item.slotCount
                continue
            }
            record.makeNamePathComponent()
            insert(record, at: slot)
            if record.metadata.isSuperseded { markedSlots.append(slot) }
            slot += record.slotCount
        }
        (fault, unreadableSlots) = (failures.last?.error, failures.map(\.slot))
        (storedEnd, storedSlotCount) = (min(slot, used.count), used.count)
        end = storedEnd
    }

    /// For what is no record.
    private func note(_ item: FolderItem, at slot: Int) {
        switch item {
        case .end, .record: return
        case .unused:
            spared?.mayHoldEarlier = true
            return
        case .label(let name): label = label ?? (slot, name)
        case .damaged: damagedRecordCount += 1
        case .reserved(let bytes): strayAllocations += records.allocations(ofOther: bytes)
        case .fragment:
            guard records.adoptsFragments else { break }
            let start = orphanStarts.removeValue(forKey: slot) ?? slot
            orphanStarts[slot + 1] = start
        }
        used.set(Range(start: slot, count: item.slotCount), to: true)
    }

    // MARK: Records

    func record(at slot: Int) throws(Halt) -> Record {
        var record = if let draft = drafts.record(at: slot, as: records) { draft } else { try slots.record(at: slot) }
        record.makeNamePathComponent()
        return record
    }

    func nextRecord(from slot: Int) -> Int? { slot < end ? starts.first(true, in: slot..<end) : nil }

    /// If other systems have left names that differ only in case, the one that is spelled exactly so wins.
    @inline(__always)
    func find(_ name: FileName) throws(Halt) -> (slot: Int, record: Record)? {
        let key = key(of: name)
        guard let first = slotByKey[key] else { return nil }
        return try find(name, key: key, first: first)
    }

    private func find(_ name: FileName, key: Int, first: Int32) throws(Halt) -> (slot: Int, record: Record)? {
        let usual = (slot: Int(first), record: try record(at: Int(first)))
        if usual.record.name == name { return usual }
        var candidates = [usual]
        for slot in collisions[key] ?? [] { candidates.append((Int(slot), try record(at: Int(slot)))) }
        func matches(_ stored: FileName?) -> Bool { stored.map { upcase.matches($0, name) } ?? false }
        return candidates.first { $0.record.name == name }
            ?? candidates.first { matches($0.record.name) || matches(records.alias(of: $0.record)) }
    }

    func key(of name: FileName) -> Int { upcase.key(of: name) }

    /// Whether a record has a name or alias with this key, in memory or still on the disk.
    func isTaken(_ key: Int) -> Bool { slotByKey[key] != nil || vacatedKeys[key] != nil }

    /// `nameKey` spares hashing the name again.
    func insert(_ record: Record, at slot: Int, nameKey: Int? = nil) {
        forEachKey(of: record, nameKey: nameKey) { key in
            guard let first = slotByKey.updateValue(Int32(slot), forKey: NumberKey(key)) else { return }
            slotByKey[key] = first
            if collisions[key, default: []].count < 16 { collisions[key, default: []].append(Int32(slot)) }
        }
        starts[slot] = true
        recordCount += 1
        occupy(record.slots(at: slot))
    }

    /// Takes a record out of the listing. If it is on the disk, its slots and names stay taken until the commit.
    func remove(_ record: Record, at slot: Int, isStored: Bool, isSuperseded: Bool) {
        forEachKey(of: record) { key in
            var others = collisions.isEmpty ? [] : collisions.removeValue(forKey: key)?.filter { $0 != slot } ?? []
            if slotByKey[key] == Int32(slot) { slotByKey[key] = others.popLast() }
            if !others.isEmpty { collisions[key] = others }
            if isStored { vacatedKeys[key] = slot }
        }
        starts[slot] = false
        recordCount -= 1
        drafts.remove(at: slot)
        guard isStored else { return freeUnlessInherited(record.slots(at: slot)) }
        // A long name that a DOS rename left behind goes with its short entry.
        let start = orphanStarts.isEmpty ? slot : orphanStarts[slot] ?? slot
        vacancies[slot] = Vacancy(
            slots: start..<slot + record.slotCount, isSuperseded: isSuperseded,
            isWorthSparing: !isSuperseded && record.metadata.firstCluster != 0)
    }

    /// Withdraws a vacancy, as its record is going to be rewritten instead.
    func reoccupy(_ record: Record, at slot: Int) {
        vacancies[slot] = nil
        forEachKey(of: record) { if vacatedKeys[$0] == slot { vacatedKeys[$0] = nil } }
    }

    private func forEachKey(of record: Record, nameKey: Int? = nil, _ visit: (Int) -> Void) {
        let name = nameKey ?? key(of: record.name)
        visit(name)
        if let alias = records.aliasKey(of: record), alias != name { visit(alias) }
    }

    // MARK: Slots

    /// Where a record of `count` slots would go. If that is past the folder's end, the folder has to grow.
    func gap(of count: Int) -> Range<Int> {
        while searched.count <= count { searched.append((0, 0)) }
        while searched[count].freed < freed.count {
            let hole = freed[searched[count].freed]
            let end = min(hole.upperBound, searched[count].slot, used.count)
            let start = firstFit(of: count, from: max(hole.lowerBound - count, 0), before: end)
            if start < end { return Range(start: start, count: count) }
            searched[count].freed += 1
        }
        searched[count].slot = firstFit(of: count, from: searched[count].slot, before: used.count)
        return Range(start: searched[count].slot, count: count)
    }

    /// The first slot at which the record can start, or one at or after `limit` if none does before it.
    private func firstFit(of count: Int, from first: Int, before limit: Int) -> Int {
        var start = first
        while start < limit {
            start = records.alignedStart(from: used.first(false, in: start..<limit) ?? limit, slotCount: count)
            let taken = used.first(true, in: Range(start: start, count: count).clamped(to: 0..<used.count))
            if taken == nil, let next = endOfPadding(at: start) {
                start = next
                continue
            }
            // A short entry that stood alone might adopt an orphaned long name before it.
            guard let obstacle = count == 1 && orphanStarts[start] != nil ? start : taken else { break }
            start = obstacle + 1
        }
        return records.alignedStart(from: start, slotCount: count)
    }

    /// Where the next record starts, if it passed over `slot` to begin a sector. A record put there would be out of order.
    private func endOfPadding(at slot: Int) -> Int? {
        let next = slot.roundedUp(to: slotsPerAtom)
        guard slot < next, next < end, starts[next], used.first(true, in: slot..<next) == nil else { return nil }
        let rest = next + 1..<min(next + slotsPerAtom, end)
        let recordEnd = min(starts.first(true, in: rest) ?? rest.upperBound, used.first(false, in: rest) ?? .max)
        return records.alignedStart(from: slot, slotCount: recordEnd - next) == next ? next : nil
    }

    func occupy(_ slots: Range<Int>) {
        used.set(slots, to: true)
        end = max(end, slots.upperBound)
    }

    func free(_ slots: Range<Int>) {
        used.set(slots, to: false)
        freed.append(slots)
        // Starting the search afresh costs little when it happens this seldom, and keeps the list short.
        if freed.count > 64 + used.count / 64 { restartSearch() }
    }

    func restartSearch() { (freed, searched) = ([], []) }

    /// Slots that a vacancy and a draft share come free with the second of the two.
    private func freeUnlessInherited(_ slots: Range<Int>) {
        guard !inherited.isEmpty else { return free(slots) }
        for slot in slots where inherited.remove(slot) == nil { free(slot..<slot + 1) }
    }

    /// Where a record of `count` slots can come with the very write that removes the one in `old`.
    ///
    /// It is as near to that as can be, so that the file keeps its turn in players that go by stored order.
    func start(of count: Int, succeeding old: Range<Int>) -> Int? {
        let sector = slots.decisiveSector(of: old)
        let (oldHead, offset) = (
            old.lowerBound + records.head(ofSlotCount: old.count).lowerBound,
            records.head(ofSlotCount: count).lowerBound
        )
        return sector.sorted { abs($0 - oldHead) < abs($1 - oldHead) }.lazy.map { $0 - offset }.first { start in
            start >= 0 && start + count <= storedSlotCount && (count > 1 || orphanStarts[start] == nil)
                && records.alignedStart(from: start, slotCount: count) == start
                && (start..<start + count).allSatisfy { !used[$0] || sector.contains($0) && old.contains($0) }
        }
    }

    /// Notes that a draft lies over `slots` of the vacancy of the same file.
    func inherit(_ slots: Range<Int>) { inherited.formUnion(slots) }

    /// Notes that a sealed commit has all the changes. Later commits land after it, so they may reuse its slots.
    func didCommit(isRemoved: Bool) {
        // In order, so that the same operations always give the same bytes.
        for slot in vacancies.isEmpty || isRemoved ? [] : vacancies.keys.map(\.number).sorted() {
            guard let vacancy = vacancies[slot] else { continue }
            if vacancy.isWorthSparing, let spared {
                spared.add(vacancy.slots)
            } else {
                freeUnlessInherited(vacancy.slots)
            }
            if vacancy.slots.lowerBound < slot { orphanStarts[slot] = nil }
        }
        drafts.removeAll()
        (looseSlots, vacancies, vacatedKeys) = ([:], [:], [:])
        (storedEnd, storedSlotCount) = (end, used.count)
        isChanged = false
    }

    func grow(to extents: Extents) {
        slots = slots.structures.slots(in: extents)
        used.grow(to: slots.count)
        starts.grow(to: slots.count)
    }
}
