/// Where a record lies or lay, and the numbers in it. Nothing about it has been checked.
package struct Trace {
    /// Counted within the slots that were looked at.
    package var slots: Range<Int>
    package var metadata: Metadata
    /// It bears the mark of deletion. Records in a folder that went as a whole may not.
    package var isErased: Bool

    /// Whether there is anything to get back by it. A rename leaves a record too.
    package var leadsToData: Bool { metadata.firstCluster != 0 && !metadata.isSuperseded }
}

/// What is left of a record's name.
package struct Remnant: Equatable {
    package var name: FileName
    /// An underscore stands for it.
    package var lacksFirstLetter = false
    /// Part of the record has been reused, so nothing vouches for its numbers.
    package var isTorn = false
}

/// How to read what deleting and formatting leave of a folder's records.
package protocol RecordRemains: Sendable {
    /// The record, erased or not, whose first cluster is in `slot`. Its other slots are within ``longestRecord``.
    func trace(at slot: Int, in slots: [UInt8]) -> Trace?
    /// Nil if the bytes are too unlikely to have been a record.
    func remnant(of trace: Trace, in slots: [UInt8], layout: Layout) -> Remnant?
    /// Where an erased record's file may have started. The place that it states comes first, if that exists.
    func possibleStarts(of erased: Metadata, in layout: Layout) -> [Cluster]

    /// A quick test of a cluster's first slot, which nearly all other data fails.
    func mayBeInFolder(_ slot: UnsafeRawBufferPointer) -> Bool
    /// Whether a cluster that starts with `slots` was part of a folder.
    func holdsRecords(_ slots: [UInt8], layout: Layout) -> Bool
}

extension Layout {
    /// So much of a cluster tells whether it was a folder's.
    package var folderSampleSize: Int { min(clusterSize, 4096) }
}
