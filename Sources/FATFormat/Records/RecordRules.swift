/// How a checker judges what a folder holds, and what it puts in the place of what is wrong.
package protocol RecordRules: Sendable {
    /// Whether bytes that read as a record are too unlikely to be one.
    func isGarbage(_ record: Record, in layout: Layout) -> Bool
    func hasLegalName(_ record: Record) -> Bool
    /// Keys that are equal for names that clash: the record's name, and its alias if that is another.
    func comparableNames(of record: Record) -> (name: Int, alias: Int?)
    /// What the dots in `slots` name: the folder itself, and its parent. Each is nil if its slot is not as it should be.
    func clusters(inDots slots: [UInt8]) -> (own: UInt32?, parent: UInt32?)
    /// Whether a reserved entry is one that a system which does not know it may leave alone.
    func isBenign(_ slot: [UInt8]) -> Bool
    /// Whether a record that starts with `slot` may reach into a cluster that its folder has yet to gain.
    func mayOutgrowFolder(_ slot: [UInt8]) -> Bool

    /// Pieces a damaged record together, given its slots and those after it. Returns how many of them it has.
    func salvage(_ slots: [UInt8], slotCount: Int, flaw: FolderItem.Flaw) -> (record: Record, slotCount: Int)?
    /// The bytes of a record, with whatever repeats its name made right.
    func rehashed(_ record: Record) -> [UInt8]
    func withPossibleDates(_ metadata: Metadata) -> Metadata
    /// A label's slot, with a length that fits and no character that a label cannot hold.
    func withLegalLabel(_ slot: [UInt8]) -> [UInt8]
    /// `slots` without the clusters that are not a file's data.
    func withoutOtherClusters(_ slots: [UInt8]) -> [UInt8]
}

/// No record takes more slots than this, extra entries aside.
package let longestRecord = 21

extension FileName {
    var isLegal: Bool {
        !units.isEmpty && !isDotOrDotDot && !units.withUnsafeBufferPointer { $0.contains(where: Self.isForbidden) }
    }
}
