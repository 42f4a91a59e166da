import FATSupport
import FATUpkeep

/// Counts the bytes of a long copy, tells of them, and ends the copy if it is cancelled.
final class Meter {
    let cancellation: Cancellation
    var totalBytes = 0
    private let report: ((CopyProgress) -> Void)?
    private var copiedBytes = 0
    private lazy var scratch = AlignedBuffer(count: ReadingStyle.pieceSize)

    init(_ cancellation: Cancellation, report: ((CopyProgress) -> Void)?) {
        (self.cancellation, self.report) = (cancellation, report)
    }

    func advance(by count: Int, in path: @autoclosure () -> String) throws(VolumeError) {
        try cancellation.check()
        copiedBytes += count
        report?(CopyProgress(path: path(), copiedBytes: copiedBytes, totalBytes: max(totalBytes, copiedBytes)))
    }

    var watcher: Watcher {
        Watcher {
            self.totalBytes = $0
        } advance: { count, path throws(VolumeError) in
            try self.advance(by: count, in: path())
        }
    }

    /// For a scan, which has no path.
    func scanned(_ count: Int, of total: Int) throws(VolumeError) {
        guard count > 0 else { return try cancellation.check() }
        totalBytes = total
        try advance(by: count, in: "")
    }

    /// For the search for lost folders, which copies nothing.
    func searched(_ share: Double) throws(VolumeError) {
        try cancellation.check()
        report?(
            CopyProgress(
                path: "", copiedBytes: copiedBytes, totalBytes: max(totalBytes, copiedBytes), searchedShare: share))
    }

    /// Reads a file, or its start, and holds it against a copy. `failure` is the source's.
    func compare(
        _ file: Entry, from source: any Source, _ style: ReadingStyle, with copy: CopyReader, upTo limit: Int = .max
    )
        throws(VolumeError) -> (isSame: Bool, failure: VolumeError?)
    {
        var isSameSoFar = false
        do throws(VolumeError) {
            let (failure, count) = try pour(file, from: source, style) { bytes, offset throws(VolumeError) in
                try bytes.indices.forEachPiece(of: scratch.bytes.count) { piece throws(VolumeError) in
                    let own = scratch.bytes.part(from: 0, count: piece.count)
                    try copy(own, offset + piece.lowerBound)
                    guard bytes.part(from: piece.lowerBound, count: own.count).matches(.init(own)) else {
                        throw .changed
                    }
                }
                isSameSoFar = offset + bytes.count >= limit
                if isSameSoFar { throw .changed }
            }
            return (failure == nil && count == file.size, failure)
        } catch {
            if [.cancelled, .disconnected].contains(error.kind) { throw error } else { return (isSameSoFar, nil) }
        }
    }

    /// Every file is read through this. It throws what `consume` throws, and returns what the source does.
    func pour(_ file: Entry, from source: any Source, _ style: ReadingStyle, into consume: Filling.Consumer)
        throws(VolumeError) -> (failure: VolumeError?, byteCount: Int)
    {
        var (done, isReading) = (style.start, true)
        try advance(by: 0, in: file.sourcePath)
        do throws(VolumeError) {
            try source.readFileOrLink(file, style) { bytes, offset throws(VolumeError) in
                isReading = false
                if !bytes.isEmpty { try consume(bytes, offset) }
                try advance(by: offset + bytes.count - done, in: file.sourcePath)
                (done, isReading) = (offset + bytes.count, true)
            }
            return (nil, done)
        } catch {
            guard isReading else { throw error }
            return (error.withoutSubject.about(file.sourcePath.printable), done)
        }
    }
}
