import FATSupport
import FATUpkeep
import Glibc

/// Holds copies against their sources. The ``Batch`` has emptied the caches of both.
struct Verifier {
    private static let sampleDistance = 16 * mebibyte

    let source: any Source
    let top: any Sink
    let meter: Meter

    /// Why a finished draft cannot be called a good copy, if it cannot.
    func flaw(in draft: any Draft, of file: Entry) throws(VolumeError) -> VolumeError? {
        // A link on this machine has no bytes.
        guard file.link == nil || top.rules != nil else { return nil }
        guard let copy = draft.open() else { return VolumeError(EIO, "its copy cannot be read back") }
        let (isSame, failure) = try meter.compare(file, from: source, .afresh, with: copy)
        guard var failure = failure?.withoutSubject else {
            return isSame
                ? nil : VolumeError(EIO, "it and its copy differ when they are read again").advising(.testCard)
        }
        failure.context = "it cannot be verified: \(failure.context)"
        return failure
    }

    /// A fake card may put later writes over earlier ones, or drop a folder. So at the end, every name is looked up
    /// again on the card itself, and the start of a file is compared every so often, and of the last.
    func lookAgain(at entries: [Entry]) throws(VolumeError) {
        var unsampled = Self.sampleDistance
        var last: (file: Entry, folder: any Sink)?
        func sample() throws(VolumeError) {
            guard let (file, folder) = last.take() else { return }
            unsampled = 0
            guard let copy = try folder.open(file.name, afresh: false),
                case let sample = try meter.compare(file, from: source, .plain, with: copy, upTo: 1),
                sample.isSame || sample.failure != nil
            else { throw VolumeError(EIO) }
        }
        func look(at entries: [Entry], in folder: any Sink) throws(VolumeError) {
            for entry in entries where !entry.isLeftOut {
                try meter.cancellation.check()
                if let content = entry.content {
                    try look(at: content.entries, in: folder.folder(named: entry.name, isNew: false))
                    continue
                }
                guard try folder.occupant(of: entry.name)?.size == entry.size else { throw VolumeError(EIO) }
                guard entry.size > 0, entry.link == nil else { continue }
                (unsampled, last) = (unsampled + entry.size, (entry, folder))
                if unsampled >= Self.sampleDistance { try sample() }
            }
        }
        do throws(VolumeError) {
            guard let view = try top.freshView() else { return }
            try look(at: entries, in: view)
            try sample()
        } catch {
            guard error.kind != .cancelled else { throw error }
            throw VolumeError(EIO, "the card has not kept what was written to it, so trust none of these copies")
                .advising(.testCard)
        }
    }
}
