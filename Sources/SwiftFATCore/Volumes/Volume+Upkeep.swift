import FATEngine
import FATLink
import FATSupport

/// What a check found, and what a repair did about it.
public struct CheckReport: Hashable, Codable, Sendable {
    /// How the volume stands now.
    public enum Outcome: String, Codable, Sendable {
        /// There was no error.
        case clean
        /// There were errors, and none is left.
        case repaired
        /// It has errors.
        case damaged
    }

    /// One error, or one thing that a repair did.
    public struct Note: Hashable, Codable, Sendable {
        /// The file or folder, or nil for the volume as a whole.
        public let path: String?
        /// A phrase for people.
        public let message: String
    }

    /// How the volume stands now.
    public let outcome: Outcome
    /// The first thousand errors, as they were before any repair.
    public let errors: [Note]
    /// Changes to files that their owner should know of.
    public let repairs: [Note]
}

extension Volume {
    /// Makes an empty volume. A whole disk gets an MBR with one partition; anything else gets a bare volume.
    ///
    /// - Parameters:
    ///   - format: By default, it suits the size. So does `clusterSize`.
    ///   - size: Makes an image file of this many bytes, or resizes one.
    ///   - erasing: Without this, a medium that holds anything is refused with `EEXIST`.
    public static func format(
        _ medium: Medium, as format: VolumeFormat? = nil, label: String = "", clusterSize: Int? = nil, size: Int? = nil,
        erasing: Bool = false
    ) async throws(VolumeError) {
        let formatter = VolumeFormatter(format: format, clusterSize: clusterSize, label: label)
        let target = FormatTarget(
            path: medium.name, partition: medium.partition, size: size, wantsTable: nil, mayErase: erasing)
        do {
            try await blocking(in: .waiters) { () throws(VolumeError) in
                if case .path(let path) = try medium.route(), LinkPort.path(in: path) == nil {
                    _ = try target.format(with: formatter) { Options.systemLog($0.description) }
                    return
                }
                try concerning(medium.name) { () throws(VolumeError) in
                    let device = try Door(to: medium, mode: .readWrite) { device, _ in 0..<device.size }.open()
                    defer { device.release() }
                    _ = try target.format(device, with: formatter)
                }
            }
        } catch {
            throw error.forPrograms
        }
    }

    /// Looks for damage on a volume that is not open. Without `repairing`, it writes nothing.
    public static func check(_ medium: Medium, repairing: Bool = false, codePage: Int = 437) async throws(VolumeError)
        -> CheckReport
    {
        try await medium.perform { () throws(VolumeError) in
            let device = try Door(to: medium, mode: repairing ? .readWrite : .readOnly).open()
            defer { device.release() }
            let checker = Checker(device: device, codePage: try CodePage(codePage))
            let report = try repairing ? checker.repair() : checker.check()
            return CheckReport(
                outcome: report.result == .clean ? .clean : report.result == .repaired ? .repaired : .damaged,
                errors: report.findings.filter { !$0.isRemark }.map { .init(path: $0.path, message: $0.message) },
                repairs: report.actions.map { .init(path: $0.path, message: $0.message) })
        }
    }
}
