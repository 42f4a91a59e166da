import FATSupport
import FATUpkeep

/// Counts the bytes of a long copy, tells of them, and ends the copy if it is cancelled.
final class Meter {
    let cancellation: Cancellation
    var totalBytes = 0
    private let report: ((CopyProgress) -> Void)?
    private var copiedBytes = 0

    init(_ cancellation: Cancellation, report: ((CopyProgress) -> Void)?) {
        (self.cancellation, self.report) = (cancellation, report)
    }

    func advance(by count: Int, in path: @autoclosure () -> String) throws(VolumeError) {
        try cancellation.check()
        copiedBytes += count
        report?(CopyProgress(path: path(), copiedBytes: copiedBytes, totalBytes: max(totalBytes, copiedBytes)))
    }

    /// Every file is read through this. It throws what `consume` throws, and returns what the source does.
    func pour(_ file: Entry, from source: any Source, _ style: ReadingStyle, into consume: Filling.Consumer)
        throws(VolumeError) -> (failure: VolumeError?, byteCount: Int)
    {
        var (done, isReading) = (0, true)
        func take(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws(VolumeError) {
            isReading = false
            if !bytes.isEmpty { try consume(bytes, offset) }
            try advance(by: offset + bytes.count - done, in: file.sourcePath)
            (done, isReading) = (offset + bytes.count, true)
        }
        try advance(by: 0, in: file.sourcePath)
        do throws(VolumeError) {
            if let stored = file.link?.stored {
                try stored.span.withUnsafeBytes { bytes throws(VolumeError) in try take(bytes, at: 0) }
            } else {
                try source.read(file, style, into: take)
            }
            return (nil, done)
        } catch {
            guard isReading else { throw error }
            return (error.withoutSubject.about(file.sourcePath.printable), done)
        }
    }
}
