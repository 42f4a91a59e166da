import FATConfinement
import FATSupport
import SwiftFATCore

enum ResizeCommand: AsyncCommand {
    private static let size = Option(
        name: "size", letter: "s", value: ("SIZE", .sizeOr(["min", "max"])),
        help: "The new size, or min for the smallest (default: all the room that there is)")
    private static let type = Option(
        name: "type", letter: "t", value: ("TYPE", .choice(VolumeFormat.allCases.map(\.rawValue))),
        help: "Change FAT12 or FAT16 into a wider FAT")

    static let syntax = Syntax(
        name: "resize", summary: "Grow or shrink a volume, with its partition or its image file.", arguments: [.source],
        options: [size, type] + Option.forReshaping,
        details: """
            Name a whole disk, and the partition grows too, up to its neighbour. Files keep their times, attributes \
            and order, and only those in the way are moved. If a size cannot be had, it names the nearest that can.

            \(Syntax.reshapingPromise)

            Examples:
              swiftfat resize /dev/sdb
              swiftfat resize boot.img --size min
              swiftfat resize /dev/nvme0n1 --partition 1 --size 1G
            """)

    static func tidiesUp(after call: Invocation) -> Bool { true }

    static func reach(of call: Invocation) -> Reach? { call.reach(call.has(.dryRun) ? .reading : .relisting) }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        let wanted = call.size(of: size).map(Volume.NewSize.bytes) ?? (call.value(of: size) == "min" ? .smallest : .all)
        let format = call.value(of: type).flatMap(VolumeFormat.init)
        _ = try await call.reshape { options throws(VolumeError) in
            try await Volume.resize(call.medium, to: wanted, as: format, options: options)
        } summary: { report in
            let (old, new) = (String(byteCount: report.oldSize), String(byteCount: report.size))
            guard report.size != report.oldSize else { return "\(report.format.displayName) of \(new), as before" }
            let verb = call.has(.dryRun) ? "would go" : report.size > report.oldSize ? "grown" : "shrunk"
            return "\(report.format.displayName), \(verb) from \(old) to \(new)"
        }
        return .success
    }
}
