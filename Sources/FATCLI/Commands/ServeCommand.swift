import FATLink
import FATMount
import FATSupport
import Glibc
import SwiftFATCore

enum ServeCommand: Command {
    private static let image = Argument(name: "IMAGE", kind: .file, help: "The image file or block device to serve")
    private static let socket = Argument(
        name: "SOCKET", kind: .file, help: "The Unix socket to make, or a serial port to answer on")
    private static let latency = Option(
        name: "latency", value: ("MS", .text), help: "The delay each way, in milliseconds")
    private static let bandwidth = Option(
        name: "bandwidth", value: ("SIZE", .size), help: "The bytes per second each way")
    private static let fault = Option(
        name: "fault", value: ("KIND=RATE", .text), help: "The share of frames that meet a fault, such as 0.01 or 1%",
        isRepeatable: true)
    private static let seed = Option(name: "seed", value: ("N", .number), help: "Choose other frames for the faults")
    private static let battery = Option(name: "battery", value: ("PERCENT", .text), help: "The battery level to report")
    private static let readOnly = Option(name: "read-only", help: "Be write-protected")
    private static let capture = Option(name: "capture", value: ("FILE", .file), help: "Append the traffic to FILE")

    static let syntax = Syntax(
        name: "serve", summary: "Simulate an accessory on a link.", arguments: [image, socket],
        options: [latency, bandwidth, fault, seed, battery, readOnly, capture],
        details: """
            `link:SOCKET` is then a SOURCE for the other commands, one at a time. It serves until SIGTERM or Ctrl-C, \
            and then says how often each fault struck.

            Faults, which strike in both directions:
              damage       One bit of the frame flips
              lose         The frame vanishes
              cut          The end of the frame vanishes
              repeat       The frame comes again, up to 100 frames later
              split        The frame comes in two parts
              disconnect   The socket closes

            Example:
              swiftfat serve card.img card.sock --bandwidth 1M --fault damage=1%,lose=1% &
              swiftfat mount link:card.sock /mnt
            """)

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let (conditions, battery) = (try conditions(of: call), try number(battery, in: call, upTo: 100))
        Signals.hold()
        let medium = try concerning(call[image]) { () throws(VolumeError) in
            try MediumOpener(.path(call[image]), for: call.has(readOnly) ? .read : .writeIfAllowed).open()
        }
        defer { medium.release() }
        let accessory = try SimulatedAccessory(
            medium: medium, conditions: conditions,
            battery: battery.map { Battery(percent: Int($0), isCharging: false) },
            capture: call.value(of: capture).map(LinkCapture.init))
        _ = try SystemThread(name: "signals") {
            Signals.awaitStop()
            accessory.stop()
        }
        do { try serve(accessory, on: LinkPort.path(in: call[socket]) ?? call[socket]) } catch {
            throw error.about(call[socket].printable)
        }
        if !medium.isReadOnly { try medium.flush() }
        let counts = accessory.faultCounts.map { "\($0.key.rawValue) \($0.value)" }.sorted()
        if !counts.isEmpty { Terminal.report("faults: \(counts.joined(separator: ", "))") }
        return .success
    }

    private static func serve(_ accessory: SimulatedAccessory, on path: String) throws(VolumeError) {
        guard SystemFiles.status(of: path).map({ $0.st_mode & S_IFMT }) == S_IFCHR else {
            return accessory.serve(try SocketListener(path: path))
        }
        let port = try ByteStream(serialPort: Descriptor(path: path, flags: O_RDWR | O_NOCTTY | O_NONBLOCK))
        try accessory.serve(port: port)
    }

    private static func conditions(of call: Invocation) throws(VolumeError) -> WireConditions {
        var conditions = WireConditions()
        conditions.latency = .seconds((try number(latency, in: call, upTo: 60_000) ?? 0) / 1000)
        conditions.bytesPerSecond = call.size(of: bandwidth)
        guard conditions.bytesPerSecond != 0 else { throw VolumeError(EINVAL, "the bandwidth cannot be zero") }
        conditions.seed = call.number(of: seed) ?? conditions.seed
        for word in call.values(of: fault).flatMap({ $0.split(separator: ",") }) {
            let (kind, text) = (word.prefix { $0 != "=" }, word.drop { $0 != "=" }.dropFirst())
            let rate = text.hasSuffix("%") ? Double(text.dropLast()).map { $0 / 100 } : Double(text)
            guard let fault = WireConditions.Fault(rawValue: kind.lowercased()), let rate, (0...1).contains(rate) else {
                let kinds = WireConditions.Fault.allCases.map(\.rawValue).joined(separator: ", ")
                throw .unfit(
                    word, for: "--fault", remedy: "Give KIND=RATE, with a rate from 0 to 1 and one of: \(kinds).")
            }
            conditions.faults[fault] = rate
        }
        return conditions
    }

    private static func number(_ option: Option, in call: Invocation, upTo limit: Int) throws(VolumeError) -> Double? {
        guard let word = call.value(of: option) else { return nil }
        guard let number = Double(word), (0...Double(limit)).contains(number) else {
            throw .unfit(word, for: "--\(option.name)", remedy: "Give a number from 0 to \(limit).")
        }
        return number
    }
}
