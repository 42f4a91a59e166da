import FATConfinement
import FATDisk
import FATEngine
import FATSupport
import FATUpkeep
import Glibc
import SwiftFATCore

/// A short-lived, confined process that reads a medium for one that still has its privileges.
///
/// What it reports is as untrusted as the medium. Call these before any thread is started.
package struct Scout {
    /// How a volume's label is to be read. One that cannot be is an error only if it is needed.
    package typealias Naming = (options: MountOptions, needsLabel: Bool, isLink: Bool)

    package let medium: ReservedMedium
    package let label: String?
    package let serial: String?

    /// Opens a medium and claims its volume, for which a scout reads the partition table, and with `naming` the rest.
    package init(_ source: Medium, for purpose: MediumOpener.Purpose, naming: Naming? = nil) throws(VolumeError) {
        let names = Locked(Message())
        let (codePage, needsLabel) = (naming?.options.volume.codePage, naming?.needsLabel == true)
        @Sendable func identify(_ device: any BlockDevice) throws(VolumeError) -> [String] {
            guard let codePage else { return [] }
            let volume = try LiveVolume(device: device, options: .peeking(in: codePage))
            return [try needsLabel ? volume.label() : (try? volume.label()), volume.layout.serialText].map { $0 ?? "" }
        }
        let scouting: ReservedMedium.Scouting = { device, search throws(VolumeError) in
            let report = try Self.send { () throws(VolumeError) in
                let found = try search()
                let place = ["\(found.range.lowerBound)", "\(found.range.upperBound)"]
                return try place + ["\(found.isOnlyVolume)", "\(found.isTableLost)"]
                    + identify(device.slice(found.range))
            }
            guard let start = Int(report[0]), let end = Int(report[1]), 0 <= start, start <= end, end <= device.size
            else { throw VolumeError(EIO, "the search for its volume has given nonsense") }
            names.withLock { $0.words = [report[4], report[5]] }
            var location = VolumeLocation(range: start..<end)
            (location.isOnlyVolume, location.isTableLost) = (report[2] == "true", report[3] == "true")
            return location
        }
        if naming?.isLink == true {
            // A link can be read only in a session, whose end is the end of its claim too.
            let link = try ReservedMedium(source, for: .inspect, scouting: scouting)
            let report = try Self.send { () throws(VolumeError) in try identify(link.enter()) }
            names.withLock { $0 = report }
        }
        medium = try ReservedMedium(source, for: purpose, scouting: scouting)
        let report = names.withLock { $0 }
        (label, serial) = (report[0].isEmpty ? nil : report[0], report[1].isEmpty ? nil : report[1].printable)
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
