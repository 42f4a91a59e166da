import FATEngine
import FATSupport
import Glibc

/// An open file of a ``Volume``, which it keeps alive.
final class VolumeFile: OpenFile {
    private let entry: FolderEntry
    private let path: String
    private let volume: Volume
    private let isWritable: Bool
    private let closeGuard = CloseGuard(guarding: "file")

    /// Takes over a file that the engine has opened.
    init(_ entry: FolderEntry, at path: String, of volume: Volume, isWritable: Bool) {
        (self.entry, self.path, self.volume, self.isWritable) = (entry, path, volume, isWritable)
    }

    deinit {
        guard !closeGuard.isClosed else { return }
        BlockingPool.shared.submit { [volume, id = entry.status.id] in try? volume.engine.file(id).close() }
    }

    func size() async throws(VolumeError) -> Int {
        try await perform { engine, id throws(VolumeError) in try engine.status(of: id).size }
    }

    func read(_ range: Range<Int>) async throws(VolumeError) -> [UInt8] {
        try await perform { engine, id throws(VolumeError) in
            // A damaged record can claim any size.
            let size = min(try engine.status(of: id).size, engine.layout.heapSize)
            return try [UInt8](reading: range, ofFileOfSize: size) { buffer, offset throws(VolumeError) in
                try engine.file(id).read(into: buffer, at: offset)
            }
        }
    }

    func write(_ bytes: [UInt8], at offset: Int) async throws(VolumeError) { try await store(bytes, at: offset) }

    func append(_ bytes: [UInt8]) async throws(VolumeError) { try await store(bytes, at: nil) }

    private func store(_ bytes: [UInt8], at offset: Int?) async throws(VolumeError) {
        try await change { engine, id throws(VolumeError) in
            try bytes.span.withUnsafeBytes { bytes throws(VolumeError) in
                try engine.file(id).writeAll(bytes, at: offset)
            }
        }
    }

    func resize(to size: Int) async throws(VolumeError) {
        try await change { [volume] _, id throws(VolumeError) in try volume.engine.file(id).resize(to: size) }
    }

    func sync() async throws(VolumeError) { try await perform { engine, _ throws(VolumeError) in try engine.sync() } }

    func close() async throws(VolumeError) {
        try await blocking { [self] () throws(VolumeError) in
            try closeGuard.close { () throws(VolumeError) in
                try concerning(path) { () throws(VolumeError) in try volume.engine.file(entry.status.id).close() }
            }
        }
    }

    private func change(_ work: @escaping @Sendable (LiveVolume, NodeID) throws(VolumeError) -> Void)
        async throws(VolumeError)
    {
        guard isWritable else { throw VolumeError(EBADF, "the file is open for reading only").about(path.printable) }
        defer { volume.didChange(entry) }
        try await perform(work)
    }

    private func perform<Value: Sendable>(
        _ work: @escaping @Sendable (LiveVolume, NodeID) throws(VolumeError) -> Value
    ) async throws(VolumeError) -> Value {
        try await volume.perform(on: path) { [self] _ throws(VolumeError) in
            try closeGuard.use { () throws(VolumeError) in try work(volume.engine, entry.status.id) }
        }
    }
}
