import FATConfinement
import FATLink
import FATSupport

enum DecodeCommand: Command {
    private static let capture = Argument(name: "CAPTURE", kind: .file, help: "A file of a link's traffic")

    static let syntax = Syntax(
        name: "decode", summary: "Print a capture of a link's traffic.", arguments: [capture],
        details: """
            Each line has the time, the direction (> is to the accessory), the session, the packet number, the serial \
            and the meaning of one frame. `serve --capture FILE` makes a capture, and so does any command that uses a \
            link while the variable SWIFTFAT_CAPTURE names a file.
            """)

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        var reach = Reach()
        (reach.inputs, reach.streams) = ([call[capture]], call.streams)
        try reach.confine { () throws(VolumeError) in try LinkCapture.decode(path: call[capture], emit: Terminal.print)
        }
        return .success
    }
}
