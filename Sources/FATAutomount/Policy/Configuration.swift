import FATSupport
import Glibc

/// What `/etc/swiftfat.conf` says.
package struct Configuration: Equatable, Sendable {
    /// The volumes that a section is about.
    enum Scope: Hashable, Sendable {
        case all
        /// In capitals, since FAT keeps labels that way however they were typed.
        case label(String)
        /// As `XXXX-XXXX`.
        case serial(String)
    }

    /// Nil leaves the matter to a wider section.
    struct Settings: Equatable, Sendable {
        var root: String?
        var options: [String] = []
        var command: String?
        var isExcluded: Bool?

        var folder: String { root ?? "/media" }

        func overridden(by other: Self) -> Self {
            Self(
                root: other.root ?? root, options: options + other.options, command: other.command ?? command,
                isExcluded: other.isExcluded ?? isExcluded)
        }
    }

    package static let standardPath = "/etc/swiftfat.conf"
    private static let largestFile = mebibyte

    var sections: [Scope: Settings] = [:]

    var mindsLabels: Bool { sections.keys.contains { if case .label = $0 { true } else { false } } }

    /// The settings for one volume. Its serial counts for more than its label, and that for more than the rest.
    func settings(label: String? = nil, serial: String? = nil) -> Settings {
        [Scope.all, label.map { .label($0.uppercased()) }, serial.map(Scope.serial)]
            .compactMap { $0.flatMap { sections[$0] } }.reduce(Settings()) { $0.overridden(by: $1) }
    }

    /// Every folder that volumes may be mounted in.
    var roots: Set<String> { Set(sections.values.compactMap(\.root) + [Settings().folder]) }
}

extension Configuration {
    /// Reads the given file, or else the standard one, which need not exist.
    package init(contentsOf given: String?) throws(VolumeError) {
        let path = given ?? Self.standardPath
        self.init()
        guard let status = SystemFiles.status(of: path) else {
            if errno == ENOENT, given == nil { return }
            throw .system("cannot read \(path.printable)")
        }
        guard status.isRegularFile, status.st_size <= Self.largestFile else {
            throw VolumeError(EINVAL, "\(path.printable) is not a small text file")
        }
        guard let bytes = try Descriptor(path: path, flags: O_RDONLY).nextBytes(upTo: Self.largestFile) else {
            throw VolumeError(EIO, "cannot read \(path.printable)")
        }
        do { self = try ConfigurationParser.parse(bytes) } catch { throw error.about(path.printable) }
    }
}

extension Configuration: CustomStringConvertible {
    /// The file as it was understood, in its standard spelling.
    package var description: String {
        var sections = sections
        sections[.all, default: Settings()].root = settings().folder
        return sections.map { ($0.key.heading, $0.value.lines) }.sorted { $0.0 < $1.0 }
            .map { ([$0] + $1).map(\.printable).joined(separator: "\n") }.joined(separator: "\n\n")
    }
}

extension Configuration.Scope {
    fileprivate var heading: String {
        switch self {
        case .all: "[all]"
        case .label(let label): "[label \"\(label)\"]"
        case .serial(let serial): "[serial \(serial)]"
        }
    }
}

extension Configuration.Settings {
    fileprivate var lines: [String] {
        [
            root.map { "root = \($0)" }, options.isEmpty ? nil : "options = \(options.joined(separator: ","))",
            command.map { "run = \($0)" }, isExcluded.map { "exclude = \($0 ? "yes" : "no")" },
        ].compactMap(\.self)
    }
}
