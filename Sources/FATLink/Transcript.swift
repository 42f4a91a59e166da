import FATSupport

/// Turns captured traffic into lines for people.
package struct Transcript {
    private var parsers: [LinkCapture.Sender: FrameParser] = [:]
    private var reportedSkips: [LinkCapture.Sender: Int] = [:]
    private var start: Int?
    private var elapsed = 0

    package init() {}

    package mutating func add(_ bytes: [UInt8], from sender: LinkCapture.Sender, at microseconds: Int) -> [String] {
        elapsed = max(microseconds &- (start ?? microseconds), 0)
        start = start ?? microseconds
        parsers[sender, default: FrameParser()].append(bytes[...])
        return lines(from: sender)
    }

    package mutating func finish(_ sender: LinkCapture.Sender) -> [String] {
        parsers[sender]?.notePause()
        return lines(from: sender) + skipped(by: sender)
    }

    private mutating func lines(from sender: LinkCapture.Sender) -> [String] {
        var lines: [String] = []
        while let event = parsers[sender]?.next() {
            switch event {
            case .frame(let frame): lines += skipped(by: sender) + [line(sender, frame.heading + frame.detail)]
            case .damaged(let frame): lines.append(line(sender, "\(frame.heading) DAMAGED"))
            case .oversized(let frame, let length):
                lines.append(line(sender, "\(frame.heading) OVERSIZED: \(length) bytes"))
            }
        }
        return lines
    }

    private mutating func skipped(by sender: LinkCapture.Sender) -> [String] {
        let total = parsers[sender]?.skippedCount ?? 0
        let count = total - (reportedSkips.updateValue(total, forKey: sender) ?? 0)
        return count == 0 ? [] : [line(sender, "skipped \(count) bytes")]
    }

    private func line(_ sender: LinkCapture.Sender, _ text: String) -> String {
        "\(elapsed / 1_000_000).\(String(1_000_000 + elapsed % 1_000_000).dropFirst()) \(sender == .host ? ">" : "<") \(text)"
    }
}

extension Frame {
    fileprivate var heading: String {
        let names: [Command: String] = [
            .identify: "identify", .status: "status", .read: "read", .write: "write", .flush: "flush", .trim: "trim",
        ]
        let name = names[command] ?? "command \(command.rawValue)"
        return "\(String(hex: session, digits: 8)):\(String(hex: packet, digits: 8)) #\(serial) \(name)"
    }

    fileprivate var detail: String {
        let meaning = (isReply ? replyMeaning : requestMeaning) ?? (payload.isEmpty ? nil : "\(payload.count) bytes")
        return (isReply ? " \(status)" : "") + (meaning.map { ": \($0)" } ?? "")
    }

    private var requestMeaning: String? {
        switch command {
        case .read, .trim: SectorRange(decoding: payload).map { "sector \($0.first), count \($0.count)" }
        case .write where payload.count >= SectorRange.addressSize:
            "sector \(payload[at: 0, as: UInt64.self]), \(payload.count - SectorRange.addressSize) bytes"
        default: nil
        }
    }

    private var replyMeaning: String? {
        switch command {
        case .identify:
            (try? LinkIdentity(decoding: payload)).map {
                [
                    "\($0.manufacturer) \($0.model) \($0.serialNumber)".printable, String(byteCount: $0.size),
                    "\($0.sectorSize)-byte sectors", "window \($0.window) x \(String(byteCount: $0.transferSize))",
                    $0.isReadOnly ? "read-only" : "writable", "offers \(String(hex: $0.offer, digits: 8))",
                ].joined(separator: ", ")
            }
        case .status where status == .ok:
            Battery(decoding: payload).map { "battery \($0.percent)%\($0.isCharging ? ", charging" : "")" }
                ?? "no battery"
        default: nil
        }
    }
}
