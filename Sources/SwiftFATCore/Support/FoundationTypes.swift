import FATFormat
import FATSupport
import FoundationEssentials

extension URL: HostPath {
    /// A file URL's path. Any other URL keeps its scheme, so that it is not taken for a local file.
    public var hostPath: String { isFileURL || scheme == nil ? absoluteURL.path : absoluteString }
}

extension VolumeError: LocalizedError {
    /// The same as ``description``.
    public var errorDescription: String? { description }
}

extension Timestamp {
    /// The same moment. A date that lies beyond all timestamps becomes the first or the last.
    public init(_ date: Date) {
        let interval = date.timeIntervalSince1970
        guard let seconds = Int(exactly: interval.rounded(.down)) else {
            self.init(seconds: interval > 0 ? .max : .min)
            return
        }
        // A date is good to about a microsecond. Its error would otherwise cost a hundredth on the disk.
        self.init(seconds: seconds, nanoseconds: Int(((interval - Double(seconds)) * 1e6).rounded()) * 1000)
    }

    /// The same moment, as nearly as a date can say it.
    public var date: Date { Date(timeIntervalSince1970: Double(seconds) + Double(nanoseconds) / 1e9) }
}

// These are disfavoured, so that `.now`, `.init(…)` and a program's own helpers keep their meanings.
extension FileSystem {
    /// The whole of a file, as ``read(_:)`` gives it.
    @_disfavoredOverload
    public func readData(_ path: String) async throws(VolumeError) -> Data { Data(try await read(path)) }

    /// Sets the time of the last change, and any attributes.
    @_disfavoredOverload
    public func update(_ path: String, attributes: FileAttributes? = nil, modified: Date) async throws(VolumeError) {
        try await update(path, attributes: attributes, modified: Timestamp(modified))
    }
}

extension OpenFile {
    /// Writes all of `data`. A gap before it reads as zeros.
    @_disfavoredOverload
    public func write(_ data: Data, at offset: Int) async throws(VolumeError) {
        try await write([UInt8](data), at: offset)
    }
}
