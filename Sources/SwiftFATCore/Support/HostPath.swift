import FATFormat
import FATSupport

/// A path on this machine: a `String`, a `Substring` or a `URL`. Wherever a ``Medium`` is taken, so is one of these.
public protocol HostPath: Sendable {
    /// The path as the system takes it.
    var hostPath: String { get }
}

extension String: HostPath {
    /// The string itself.
    public var hostPath: String { self }
}

extension Substring: HostPath {
    /// The same text.
    public var hostPath: String { String(self) }
}

extension Medium {
    /// An image file, a block device, `link:SOCKET` or `link:TTY`.
    public static func path(_ path: some HostPath, partition: Int? = nil) -> Self {
        .path(path.hostPath, partition: partition)
    }
}

extension HostFolder {
    /// Takes a folder that exists.
    public init(_ path: some HostPath) async throws(VolumeError) { try await self.init(path.hostPath) }
}

extension Volume {
    /// Opens the volume at a path, as for a ``Medium``.
    public static func open(_ path: some HostPath, options: Options = Options()) async throws(VolumeError) -> Volume {
        try await open(.path(path), options: options)
    }

    /// Opens the volume at a path for the length of `body`, and closes it whatever happens.
    @discardableResult
    public nonisolated(nonsending) static func with<Value>(
        _ path: some HostPath, options: Options = Options(),
        _ body: nonisolated(nonsending) (Volume) async throws -> Value
    ) async throws -> Value {
        try await with(.path(path), options: options, body)
    }

    /// Makes an empty volume at a path, as for a ``Medium``.
    public static func format(
        _ path: some HostPath, as format: VolumeFormat? = nil, label: String = "", clusterSize: Int? = nil,
        size: Int? = nil, erasing: Bool = false
    ) async throws(VolumeError) {
        try await self.format(
            .path(path), as: format, label: label, clusterSize: clusterSize, size: size, erasing: erasing)
    }

    /// Makes an empty volume at a path and says what it has made, as for a ``Medium``.
    @discardableResult
    public static func format(_ path: some HostPath, options: FormatOptions) async throws(VolumeError) -> Shape {
        try await format(.path(path), options: options)
    }

    /// Looks for damage on the volume at a path, as for a ``Medium``.
    public static func check(
        _ path: some HostPath, repairing: Bool = false, codePage: Int = 437, undoFolder: String? = nil,
        progress: @escaping @Sendable (String) -> Void = { _ in }
    ) async throws(VolumeError) -> CheckReport {
        try await check(
            .path(path), repairing: repairing, codePage: codePage, undoFolder: undoFolder, progress: progress)
    }

    /// Takes back a repair of the volume at a path, as for a ``Medium``.
    public static func undoRepair(_ path: some HostPath, from undoFile: String) async throws(VolumeError) {
        try await undoRepair(.path(path), from: undoFile)
    }

    /// Lists the deleted files of the volume at a path, as for a ``Medium``.
    public static func deletedFiles(on path: some HostPath, options: UndeleteOptions = UndeleteOptions())
        async throws(VolumeError) -> UndeleteReport
    {
        try await deletedFiles(on: .path(path), options: options)
    }

    /// Saves the deleted files of the volume at a path, as for a ``Medium``.
    public static func undelete(
        _ path: some HostPath, to folder: some HostPath, options: UndeleteOptions = UndeleteOptions()
    ) async throws(VolumeError) -> UndeleteReport {
        try await undelete(.path(path), to: folder, options: options)
    }

    /// Describes the volume at a path, as for a ``Medium``.
    public static func inspect(_ path: some HostPath, options: Options = Options()) async throws(VolumeError)
        -> Inspection
    {
        try await inspect(.path(path), options: options)
    }

    /// The label of the volume at a path, as for a ``Medium``.
    public static func label(of path: some HostPath, options: Options = Options()) async throws(VolumeError) -> String?
    {
        try await label(of: .path(path), options: options)
    }
}

extension SharedVolume {
    /// Takes the medium at a path, and touches nothing yet.
    public init(_ path: some HostPath, options: Volume.Options = Volume.Options()) {
        self.init(.path(path), options: options)
    }
}

extension Registry {
    /// Opens the file system at a path, as for a ``Medium``.
    public static func open(_ path: some HostPath, options: Volume.Options = Volume.Options())
        async throws(VolumeError) -> any FileSystem
    {
        try await open(.path(path), options: options)
    }
}
