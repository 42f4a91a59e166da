/// What can name a medium: a ``Medium`` itself, or a ``HostPath``.
public protocol MediumConvertible: Sendable {
    /// The medium that it names.
    var asMedium: Medium { get }
}

/// A path on this machine: a `String`, a `Substring` or a `URL`. Wherever a ``Medium`` is taken, so is one of these.
public protocol HostPath: MediumConvertible {
    /// The path as the system takes it.
    var hostPath: String { get }
}

extension HostPath {
    /// The image file, block device or link at this path.
    public var asMedium: Medium { .path(self) }
}

extension String: HostPath {
    /// The string itself.
    public var hostPath: String { self }
}

extension Substring: HostPath {
    /// The same text.
    public var hostPath: String { String(self) }
}
