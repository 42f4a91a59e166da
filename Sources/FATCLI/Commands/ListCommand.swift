import FATAutomount
import FATLink
import FATSupport
import FATUdev
import SwiftFATCore

enum ListCommand: Command {
    private static let follow = Option(name: "follow", letter: "f", help: "Go on to report arrivals and removals")

    static let syntax = Syntax(
        name: "list", summary: "List the sticks, disks and cards that are plugged in.", options: [.json, follow],
        details: """
            Shows each volume and where it is mounted, or why it was not. With --follow and --json, each line is one \
            object, whose "event" is present, arrived, removed, card-inserted, card-removed or changed.
            """)

    private struct Listing: Encodable {
        var event: String?
        let node: String
        var name: String
        let `protocol`: String
        let manufacturer: String?
        let model: String?
        let serialNumber: String?
        let size: Int?
        let volumes: [VolumeListing]
        /// Only for a link, whose volumes udev cannot see.
        let mountPoints: [String]?

        init(_ accessory: Accessory, event: String? = nil) {
            self.event = event
            (node, name, `protocol`) = (accessory.node, accessory.name, accessory.protocol.rawValue)
            (manufacturer, model, serialNumber) = (accessory.manufacturer, accessory.model, accessory.serialNumber)
            size = accessory.size
            volumes = accessory.volumes.map { VolumeListing($0, on: accessory) }
            mountPoints = accessory.protocol == .link ? MountTable().mountPoints(of: LinkPort.prefix + node) : nil
        }

        var lines: [String] {
            let capacity = size.map { String(byteCount: $0) } ?? (mountPoints == nil ? "no card" : nil)
            let facts =
                [name, capacity, serialNumber.map { "serial number \($0)" }].compactMap(\.self)
                + (mountPoints ?? []).map { "on \($0)" }
            let heading = (event.map { "\($0): " } ?? "") + "\(node)  \(facts.joined(separator: ", "))"
            let details = event?.hasSuffix("removed") == true ? [] : volumes.map(\.text)
            return [heading] + details
        }
    }

    private struct VolumeListing: Encodable {
        let node: String
        let partition: Int?
        let size: Int
        let type: String?
        let label: String?
        let serial: String?
        let mountPoints: [String]
        let refusal: String?

        init(_ volume: Accessory.Volume, on accessory: Accessory) {
            (node, partition, size) = (volume.node, volume.partition, volume.size)
            (type, label, serial) = (volume.fileSystem, volume.label, volume.uuid)
            mountPoints = MountTable().mountPoints(of: volume.node)
            let reason = CardSwap(disk: accessory.node).obstacle ?? Automount(device: volume.node).refusal
            refusal = mountPoints.isEmpty ? reason : nil
        }

        var text: String {
            let facts = [type ?? "unknown content", label.map { "\"\($0)\"" }, serial, String(byteCount: size)]
            let place =
                mountPoints.isEmpty
                ? "not mounted" + (refusal.map { ": \($0)" } ?? "") : "on " + mountPoints.joined(separator: " and ")
            return "  \(node)  \((facts.compactMap(\.self) + [place]).joined(separator: ", "))"
        }
    }

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        if call.has(follow) { return try reportEvents(call) }
        var listings = try Udev().accessories().map { Listing($0) }
        for path in MountTable().entries.filter(\.isOurs).compactMap({ LinkPort.path(in: $0.source) })
        where !listings.contains(where: { $0.node == path }) {
            // udev knows nothing of a link such as a socket.
            listings.append(Listing(Accessory(node: path, protocol: .link)))
            listings[listings.count - 1].name = "Link"
        }
        try call.print(listings, or: listings.isEmpty ? ["Nothing is plugged in."] : listings.flatMap(\.lines))
        return .success
    }

    private static func reportEvents(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        func show(_ event: String, _ accessory: Accessory) throws(VolumeError) {
            let listing = Listing(accessory, event: event)
            try call.print(listing, onOneLine: true, or: listing.lines)
        }
        let monitor = try AccessoryMonitor()
        for accessory in monitor.initial { try show("present", accessory) }
        while let event = try monitor.next() {
            switch event {
            case .arrived(let accessory): try show("arrived", accessory)
            case .removed(let accessory): try show("removed", accessory)
            case .cardInserted(let accessory): try show("card-inserted", accessory)
            case .cardRemoved(let accessory): try show("card-removed", accessory)
            case .changed(let accessory): try show("changed", accessory)
            }
        }
        return .success
    }
}

extension MountTable {
    fileprivate func mountPoints(of source: String) -> [String] {
        entries.filter { $0.source == source }.map(\.mountPoint)
    }
}
