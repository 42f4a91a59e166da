import Glibc

/// Why an operation failed, and what can be done about it.
public struct VolumeError: Error, Equatable, Sendable, CustomStringConvertible {
    private struct Facts {
        var kind: Kind
        let errno: Int32
        var context: String
        var remedy, mountPoint, subject: String?
        var causes: [VolumeError] = []
        var endsCopy = false
        var advice: Advice?
    }

    /// As one pointer, an error costs nothing in all the places that only might have one.
    private indirect enum Box { case of(Facts) }

    private var box: Box
    private var facts: Facts {
        get {
            switch box {
            case .of(let facts): facts
            }
        }
        set { box = .of(newValue) }
    }

    /// What sort of failure it is.
    public var kind: Kind { facts.kind }
    /// The POSIX code that Linux's own drivers would give, such as `ENOENT`.
    public var errno: Int32 { facts.errno }
    /// What went wrong, as a phrase with no full stop.
    public package(set) var context: String {
        get { facts.context }
        set { facts.context = newValue }
    }
    /// What the user can do about it, as a sentence.
    public package(set) var remedy: String? {
        get { facts.remedy }
        set { facts.remedy = newValue }
    }
    /// Where the volume is mounted, if that is why it could not be opened.
    public package(set) var mountPoint: String? {
        get { facts.mountPoint }
        set { facts.mountPoint = newValue }
    }
    /// If there were several reasons to refuse, each of them. If a copy ended midway, each file that did not arrive.
    public package(set) var causes: [VolumeError] {
        get { facts.causes }
        set { facts.causes = newValue }
    }
    /// The causes are files that did not arrive.
    package var endsCopy: Bool {
        get { facts.endsCopy }
        set { facts.endsCopy = newValue }
    }
    package internal(set) var advice: Advice? {
        get { facts.advice }
        set { facts.advice = newValue }
    }
    /// What ``about(_:)`` has put before the context.
    package var subject: String? { facts.subject }

    /// Makes an error of the kind that suits `errno`. Without a `context`, the system's text for `errno` stands in.
    public init(_ errno: Int32, _ context: String? = nil, remedy: String? = nil) {
        box = .of(
            Facts(kind: Kind(errno), errno: errno, context: context ?? String(cString: strerror(errno)), remedy: remedy)
        )
    }

    /// Makes an error with the POSIX code that suits `kind`.
    public init(kind: Kind, _ context: String? = nil, remedy: String? = nil) {
        self.init(kind.codes.first ?? EIO, context, remedy: remedy)
        facts.kind = kind
    }

    /// The context and the remedy, on one line.
    public var description: String { remedy.map { "\(context). \($0)" } ?? context }

    /// Errors are equal if they say the same.
    public static func == (left: Self, right: Self) -> Bool {
        (left.kind, left.errno, left.context, left.remedy, left.mountPoint)
            == (right.kind, right.errno, right.context, right.remedy, right.mountPoint)
    }
}

extension VolumeError {
    /// A structure on the volume makes no sense.
    package static func damaged(_ finding: String) -> Self {
        Self(kind: .damaged, finding).advising(.copyOffAndRepair)
    }

    package var isDamage: Bool { kind == .damaged }

    /// The failure of the system call that has just returned. `attempt` reads like "cannot open x".
    package static func system(_ attempt: @autoclosure () -> String, remedy: String? = nil) -> Self {
        let code = Glibc.errno
        return Self(code, "\(attempt()): \(String(cString: strerror(code)))", remedy: remedy)
    }

    /// This error, standing for all of `causes` if they are several.
    package func listing(_ causes: [Self]) -> Self {
        guard causes.count > 1 else { return self }
        var error = withoutSubject
        error.context = "\(causes.count) items cannot be copied: " + causes.map(\.context).joined(separator: "; ")
        error.causes = causes
        return error
    }

    /// The same error, said of a path or a device.
    package func about(_ subject: String) -> Self {
        var error = self
        (error.facts.subject, error.context) = (subject, "\(subject): \(context)")
        return error
    }

    package var withoutSubject: Self {
        var error = self
        error.facts.subject = nil
        error.context = String(decoding: context.utf8.dropFirst(subject.map { $0.utf8.count + 2 } ?? 0), as: UTF8.self)
        return error
    }

    /// Refinements of a kind, which the kernel's drivers tell apart by their code.
    package static func nameTooLong(_ context: String? = nil) -> Self { Self(ENAMETOOLONG, context) }
    package static func forbidden(_ context: String) -> Self { Self(EPERM, context) }
    package static func noSuchPartition(_ context: String, remedy: String? = nil) -> Self {
        Self(ENXIO, context, remedy: remedy)
    }
    package static var isALink: Self {
        Self(ELOOP, "this is a symbolic link, which is not followed", remedy: "Name its target instead.")
    }
    package static var gone: Self {
        Self(kind: .disconnected, "the device has gone", remedy: "Plug it in again, and try once more.")
    }
    package static var stale: Self { Self(ESTALE) }
}
