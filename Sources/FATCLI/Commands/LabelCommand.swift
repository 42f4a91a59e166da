import FATConfinement
import FATSupport
import SwiftFATCore

enum LabelCommand: AsyncCommand {
    private static let new = Argument(
        name: "NEW", kind: .text, help: "The new label, of up to 11 characters; \"\" removes it", isOptional: true)
    private static let serial = Option(name: "serial", value: ("XXXX-XXXX", .serial), help: "Set the serial number")
    private static let boot = Option(
        name: "boot", value: ("FLAG", .choice(["on", "off"])),
        help: "Mark its partition in the MBR as the one to boot, or not")

    static let syntax = Syntax(
        name: "label", summary: "Show or set a volume's label, or set its serial or boot flag.",
        arguments: [.source, new],
        options: [serial, boot, .json, .partition, .offset, .codePage, .board],
        details: "Unmount a volume before you set its label.")

    static func reach(of call: Invocation) -> Reach? {
        call.reach(call.has(boot) ? .relisting : call.has(serial) || call.value(of: new) != nil ? .writing : .reading)
    }

    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus {
        if let flag = call.value(of: boot) { try await Volume.setBootFlag(flag == "on", on: call.medium) }
        if let number = call.value(of: serial).flatMap({ UInt32(serial: $0) }) {
            try await Volume.setSerial(number, on: call.medium)
        }
        if let label = call.value(of: new) {
            try await call.withVolume(writing: true) { volume throws(VolumeError) in try await volume.setLabel(label) }
        } else if !call.has(serial), !call.has(boot), !call.has(.json),
            let label = try await Volume.label(of: call.medium, options: call.volumeOptions)
        {
            try Terminal.print(label.printable)
        }
        if call.has(.json) {
            let volume = try await Volume.inspect(call.medium, options: call.volumeOptions)
            try Terminal.printJSON(["label": volume.label ?? "", "serial": volume.shape.serial ?? ""])
        }
        return .success
    }
}
