import FATSupport

/// The copy of one file, as far as that has been read.
struct FileCopy {
    let file: Entry
    let folder: any Sink
    private(set) var draft: (any Draft)?
    private(set) var byteCount = 0
    /// Why the source has not given all of it.
    private(set) var failure: VolumeError?

    /// It throws only what is the destination's fault.
    mutating func write(from source: any Source, _ style: ReadingStyle, meter: Meter) throws(VolumeError) {
        let draft = if let draft { draft } else { try folder.draft(for: file) }
        self.draft = draft
        (failure, byteCount) = try meter.pour(file, from: source, style, into: draft.write)
    }

    mutating func discard() { (draft, byteCount) = (nil, 0) }
}
