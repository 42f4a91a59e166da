import FATSupport
import SwiftFATCore

enum LabelCommand: AsyncCommand {
    private static let new = Argument(
        name: "NEW", kind: .text, help: "The new label, of up to 11 characters; \"\" removes it", isOptional: true)

    static let syntax = Syntax(
        name: "label", summary: "Show or set a volume's label.", arguments: [.source, new],
        options: [.partition, .offset, .codePage, .board], details: "Unmount a volume before you set its label.")

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        if let label = call.value(of: new) {
            try await call.withVolume(writing: true) { volume throws(VolumeError) in try await volume.setLabel(label) }
        } else if let label = try await Volume.label(of: call.medium, options: call.volumeOptions) {
            try Terminal.print(label.printable)
        }
        return .success
    }
}
