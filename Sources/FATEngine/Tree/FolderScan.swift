import FATFormat

/// A listing of a folder that has no index, and needs none for as long as all that it meets is sound.
final class FolderScan {
    let slots: FolderSlots
    /// Where it goes on, as its caller knows that.
    private(set) var position = 0
    /// It has come to the end.
    private(set) var isWhole = false
    private var slot = 0

    init(of slots: FolderSlots) { self.slots = slots }

    /// Offers record after record. False if it has met something that only an index can deal with.
    func run(offering accept: (Record, _ slot: Int) -> Bool) throws(Halt) -> Bool {
        do throws(Halt) {
            while !isWhole, slot < slots.count {
                switch try slots.item(at: slot) {
                case .end: isWhole = true
                case .damaged: return false
                case .unused, .label, .fragment: slot += 1
                case .reserved(let bytes): slot += bytes.count / slotSize
                case .record(var record):
                    guard !record.metadata.isSuperseded else { return false }
                    record.makeNamePathComponent()
                    guard accept(record, slot) else { return true }
                    (position, slot) = (slot + 1, slot + record.slotCount)
                }
            }
        } catch {
            _ = try error.failureUnlessWaiting()
            return false
        }
        isWhole = true
        return true
    }
}
