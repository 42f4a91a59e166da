import FATSupport
import SwiftFATCore

enum LabelCommand: AsyncCommand {
    private static let new = Argument(
        name: "NEW", kind: .text, help: "The new label, of up to 11 characters; \"\" removes it", isOptional: true)

    static let syntax = Syntax(
        name: "label", summary: "Show or set a volume's label.", arguments: [.source, new],
        options: [.partition, .codePage], details: "Unmount a volume before you set its label.")

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        var options = call.volumeOptions
        if let label = call.value(of: new) {
            options.requiresWriteAccess = true
            let volume = try await Volume.open(call.medium, options: options)
            do { try await volume.setLabel(label) } catch {
                try? await volume.close()
                throw error
            }
            try await volume.close()
        } else if let label = try await Volume.label(of: call.medium, options: options) {
            try Terminal.print(label.printable)
        }
        return .success
    }
}
