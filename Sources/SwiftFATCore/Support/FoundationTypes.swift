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

/// A `Date`, where a ``Timestamp`` is taken too. As a protocol, it leaves `nil` and `.now` with one meaning.
public protocol Moment: Sendable {
    /// The same moment.
    var timestamp: Timestamp { get }
}

extension Date: Moment {
    /// The same moment.
    public var timestamp: Timestamp { Timestamp(self) }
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

extension FileSystem {
    /// The whole of a file, as ``read(_:)`` gives it.
    public func readData(_ path: String) async throws(VolumeError) -> Data { Data(try await read(path)) }

    /// Sets the attributes, and the time of the last change from a `Date`. What is nil stays as it is.
    public func update(_ path: String, attributes: FileAttributes? = nil, modified: (some Moment)?)
        async throws(VolumeError)
    {
        try await update(path, attributes: attributes, modified: modified?.timestamp)
    }

    /// Sets only the time of the last change.
    public func update(_ path: String, modified: Timestamp?) async throws(VolumeError) {
        try await update(path, attributes: nil, modified: modified)
    }
}

extension OpenFile {
    /// Writes all of `data`. A gap before it reads as zeros.
    public func write(_ data: Data, at offset: Int) async throws(VolumeError) {
        try await write([UInt8](data), at: offset)
    }
}
