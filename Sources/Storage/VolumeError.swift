import Glibc

/// Why an operation failed, and what can be done about it.
public struct VolumeError: Error, Equatable, Sendable, CustomStringConvertible {
    /// The POSIX code that Linux's own drivers would give, such as `ENOENT`.
    public let errno: Int32
    /// What went wrong, as a phrase with no full stop.
    public let context: String
    /// What the user can do about it, as a sentence.
    public let remedy: String?
    /// Where the volume is mounted, if that is why it could not be opened.
    public private(set) var mountPoint: String?

    /// Makes an error. Without a `context`, the system's text for `errno` stands in.
    public init(_ errno: Int32, _ context: String? = nil, remedy: String? = nil) {
        self.errno = errno
        self.context = context ?? String(cString: strerror(errno))
        self.remedy = remedy
    }

    /// The context and the remedy, on one line.
    public var description: String { remedy.map { "\(context). \($0)" } ?? context }
}

extension VolumeError {
    private static let damageRemedy = "Copy your files off, then run `swiftfat check --repair`."

    /// A structure on the volume makes no sense.
    package static func damaged(_ finding: String) -> Self {
        Self(EIO, finding, remedy: damageRemedy)
    }

    package var isDamage: Bool { remedy == Self.damageRemedy }

    /// The failure of the system call that has just returned. `attempt` reads like "cannot open x".
    package static func system(_ attempt: @autoclosure () -> String, remedy: String? = nil) -> Self {
        let code = Glibc.errno
        return Self(code, "\(attempt()): \(String(cString: strerror(code)))", remedy: remedy)
    }

    /// The same error, said of a path or a device.
    package func about(_ subject: String) -> Self {
        Self(errno, "\(subject): \(context)", remedy: remedy, mountPoint: mountPoint)
    }

    package init(_ errno: Int32, _ context: String, remedy: String?, mountPoint: String?) {
        self.init(errno, context, remedy: remedy)
        self.mountPoint = mountPoint
    }
}
