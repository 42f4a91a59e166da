import FATConfinement
import FATSupport
import SwiftFATCore

enum InfoCommand: AsyncCommand {
    static let syntax = Syntax(
        name: "info", summary: "Describe a volume.", arguments: [.source],
        options: [.json, .partition, .offset, .codePage],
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
        let unusedBytes: Int
        let unpartitionedBytes: Int

        private static let hint = ". `swiftfat resize` grows it."

        /// Formatters leave slivers, which are not worth a line.
        private var unused: String? {
            guard unusedBytes >= min(mebibyte, size / 16) else { return nil }
            return
                "\(String(byteCount: unusedBytes)): the \(partition == nil ? "device" : "partition") is larger than the volume\(Self.hint)"
        }

        private var unpartitioned: String? {
            unpartitionedBytes == 0
                ? nil : "\(String(byteCount: unpartitionedBytes)) of the disk, after its last partition\(Self.hint)"
        }

        var lines: [String] {
            let state =
                truncated ? "cut short: the device is smaller than the volume" : dirty ? "dirty, or in use" : "clean"
            let rows: [(name: String, value: String?)] = [
                ("Type", type.displayName), ("Label", label.isEmpty ? "(none)" : label),
                ("Serial", serial.isEmpty ? "(none)" : serial), ("Partition", partition.map { "\($0)" }),
                ("Size", String(byteCount: size)), ("Free", String(byteCount: freeBytes)), ("Unused", unused),
                ("Unused", unpartitioned),
                ("Clusters", "\(clusters) of \(String(byteCount: clusterSize))"),
                ("Sectors", "\(sectorSize) bytes"), ("State", state),
            ]
            return rows.compactMap { name, value in
                value.map { name + String(repeating: " ", count: 11 - name.count) + $0 }
            }
        }
    }

    static func reach(of call: Invocation) -> Reach? { call.reach(.reading) }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let volume = try await Volume.inspect(call.medium, options: call.volumeOptions)
        let shape = volume.shape
        let description = Description(
            type: shape.format, label: volume.label ?? "", serial: shape.serial ?? "", partition: volume.partition,
            size: shape.size, sectorSize: shape.sectorSize, clusterSize: shape.clusterSize,
            clusters: shape.clusterCount, freeBytes: volume.freeBytes, dirty: volume.isDirty,
            truncated: volume.isTruncated, unusedBytes: volume.unusedBytes ?? 0,
            unpartitionedBytes: volume.unpartitionedBytes ?? 0)
        try call.print(description, or: description.lines)
        return .success
    }
}
