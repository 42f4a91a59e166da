import FATEngine
import FATSupport

enum InfoCommand: Command {
    static let syntax = Syntax(
        name: "info", summary: "Describe a volume.", arguments: [.source], options: [.json, .partition, .codePage],
        details: "Writes nothing, and works on a mounted volume too.")

    private struct Description: Encodable {
        let type: VolumeFormat
        /// Empty if there is none, like the serial.
        let label: String
        let serial: String
        let partition: Int?
        let size: Int
        let sectorSize: Int
        let clusterSize: Int
        let clusters: Int
        let freeBytes: Int
        let dirty: Bool
        let truncated: Bool

        var text: String {
            let state =
                truncated ? "cut short: the device is smaller than the volume" : dirty ? "dirty, or in use" : "clean"
            let rows: [(name: String, value: String?)] = [
                ("Type", type.title), ("Label", label.isEmpty ? "(none)" : label.printable),
                ("Serial", serial.isEmpty ? "(none)" : serial), ("Partition", partition.map { "\($0)" }),
                ("Size", String(byteCount: size)), ("Free", String(byteCount: freeBytes)),
                ("Clusters", "\(clusters) of \(String(byteCount: clusterSize))"),
                ("Sectors", "\(sectorSize) bytes"), ("State", state),
            ]
            return rows.compactMap { name, value in
                value.map { name + String(repeating: " ", count: 11 - name.count) + $0 }
            }
            .joined(separator: "\n")
        }
    }

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let (source, volume) = try call.openVolume(.inspect)
        let layout = volume.layout
        let description = Description(
            type: layout.format, label: try volume.label() ?? "", serial: layout.serialText ?? "",
            partition: source.partition, size: layout.volumeSize, sectorSize: layout.sectorSize,
            clusterSize: layout.clusterSize, clusters: layout.clusterCount,
            freeBytes: try volume.freeClusterCount() * layout.clusterSize, dirty: volume.wasDirty,
            truncated: layout.volumeSize > source.device.size)
        try call.has(.json) ? Terminal.printJSON(description) : Terminal.print(description.text)
        return .success
    }
}
