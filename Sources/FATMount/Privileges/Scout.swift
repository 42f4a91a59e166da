import FATDisk
import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc
import SwiftFATCore

/// A short-lived, confined process that reads a medium for one that still has its privileges.
///
/// What it reports is as untrusted as the medium. Call these before any thread is started.
package enum Scout {
    /// Opens a medium and claims its volume, for which a scout reads the partition table.
    package static func reserve(_ medium: Medium, for purpose: MediumOpener.Purpose)
        throws(VolumeError) -> ReservedMedium
    {
        try ReservedMedium(medium, for: purpose) { device, search throws(VolumeError) in
            let report = try send { () throws(VolumeError) in
                let found = try search()
                return [
                    "\(found.range.lowerBound)", "\(found.range.upperBound)", "\(found.isOnlyVolume)",
                    "\(found.isTableLost)",
                ]
            }
            guard let start = Int(report[0]), let end = Int(report[1]), 0 <= start, start <= end, end <= device.size
            else { throw VolumeError(EIO, "the search for its volume has given nonsense") }
            var location = VolumeLocation(range: start..<end)
            (location.isOnlyVolume, location.isTableLost) = (report[2] == "true", report[3] == "true")
            return location
        }
    }

    /// The label and the serial of a medium's volume. A label that cannot be read is an error only if it is needed.
    package static func identify(_ medium: Medium, options: MountOptions, needsLabel: Bool) throws(VolumeError) -> (
        label: String?, serial: String?
    ) {
        let (reserved, codePage) = (try reserve(medium, for: .inspect), options.volume.codePage)
        let report = try send { () throws(VolumeError) in
            let device = try reserved.enter()
            let volume = try concerning(reserved.name) { () throws(VolumeError) in
                try LiveVolume(device: device, options: .peeking(in: codePage))
            }
            let label = try needsLabel ? volume.label() : (try? volume.label())
            return [label ?? "", volume.layout.serialText ?? ""]
        }
        return (report[0].isEmpty ? nil : report[0], report[1].isEmpty ? nil : report[1].printable)
    }

    private static func send(to look: () throws(VolumeError) -> [String]) throws(VolumeError) -> Message {
        let (scout, ports) = try ChildProcess.fork(withPorts: 1) { ports in
            ProcessFiles.redirect(ProcessFiles.standardStreams, to: ProcessFiles.nothing)
            closelog()
            ports[0].answer { () throws(VolumeError) in
                _ = try Confinement.enter()
                return Message(words: try look())
            }
        }
        defer {
            // It shares our opening of the medium, which is about to bear a claim.
            kill(scout, SIGKILL)
            _ = ChildProcess.status(of: scout)
        }
        return try ports[0].awaitAnswer(from: "the process that reads it")
    }
}
