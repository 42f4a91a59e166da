import FATSupport
import Glibc

/// Reads any ranges of one file, from any number of tasks at once. A read takes only the memory of its own range.
public struct FileReader: Sendable {
    /// The pieces of a file in order. Each is read only when it is asked for.
    public struct Chunks: AsyncSequence, AsyncIteratorProtocol, Sendable {
        fileprivate let reader: FileReader
        fileprivate let chunkSize: Int
        fileprivate var rest: Range<Int>

        /// Starts at the first chunk.
        public func makeAsyncIterator() -> Self { self }

        /// Reads the next chunk, or returns nil at the end.
        public mutating func next() async throws(VolumeError) -> [UInt8]? {
            guard chunkSize > 0 else { throw VolumeError(EINVAL, "a chunk must have at least one byte") }
            let chunk = try await reader.read(rest.prefix(chunkSize))
            rest = rest.dropFirst(chunk.count)
            return chunk.isEmpty ? nil : chunk
        }
    }

    /// The file's length when it was opened.
    public let size: Int
    let file: any OpenFile

    /// Opens a file. If it is replaced or removed later, the reader keeps the one that it opened.
    public init(_ path: String, in fileSystem: some FileSystem) async throws(VolumeError) {
        file = try await fileSystem.open(path, for: .reading)
        size = try await file.size()
        guard size >= 0 else { throw .impossibleSize.about(path.printable) }
    }

    /// The bytes in `range`, or as many of them as the file has.
    public func read(_ range: Range<Int>) async throws(VolumeError) -> [UInt8] {
        try requireNotCancelled()
        return try await file.read(range)
    }

    /// Streams `range`, by default the whole file, in chunks of `chunkSize` bytes. The last may be shorter.
    public func chunks(of chunkSize: Int = 1 << 20, in range: Range<Int>? = nil) -> Chunks {
        Chunks(reader: self, chunkSize: chunkSize, rest: range ?? 0..<size)
    }

    /// Closes the file. Later reads fail with `EBADF`.
    public func close() async throws(VolumeError) { try await file.close() }
}
