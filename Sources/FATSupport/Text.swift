extension String {
    /// The text with every character that could steer a terminal or break a line written as an escape.
    package var printable: String { escapingControls { "\\u{\(String($0.value, radix: 16))}" } }

    package func escapingControls(as escape: (Unicode.Scalar) -> String) -> String {
        let isPlain =
            utf8.withContiguousStorageIfAvailable { $0.reduce(0) { Swift.max($0, $1 &- 0x20) } < 0x5F } == true
        guard !isPlain, unicodeScalars.contains(where: \.steersDisplay) else { return self }
        return unicodeScalars.reduce(into: "") { text, scalar in
            if scalar.steersDisplay { text += escape(scalar) } else { text.unicodeScalars.append(scalar) }
        }
    }

    /// Reads text in which any byte may be written as `mark` and so many digits.
    package init(unescaping text: some StringProtocol, mark: String, digits: Int, radix: Int) {
        var (rest, bytes) = (Array(text.utf8)[...], [UInt8]())
        while let first = rest.first {
            let number = rest.starts(with: mark.utf8) ? rest.dropFirst(mark.utf8.count).prefix(digits) : []
            let escaped = number.count == digits ? UInt8(String(decoding: number, as: UTF8.self), radix: radix) : nil
            bytes.append(escaped ?? first)
            rest = rest.dropFirst(escaped == nil ? 1 : mark.utf8.count + digits)
        }
        self.init(decoding: bytes, as: UTF8.self)
    }

    /// The path of `name` in this folder. An empty folder is the current one.
    package func appendingPathName(_ name: String) -> String {
        let slash = UInt8(ascii: "/")
        var (folder, name) = (self, name)
        return folder.withUTF8 { folder in
            name.withUTF8 { name in
                let start = folder.count + (folder.last ?? slash == slash ? 0 : 1)
                return String(unsafeUninitializedCapacity: start + name.count) { path in
                    if start > 0 { path[start - 1] = slash }
                    _ = path.initialize(fromContentsOf: folder)
                    return path[start...].initialize(fromContentsOf: name)
                }
            }
        }
    }

    package init(hex value: some BinaryInteger, digits: Int) {
        let text = String(value, radix: 16, uppercase: true)
        self = String(repeating: "0", count: Swift.max(digits - text.count, 0)) + text
    }

    /// A size for people, such as "512 bytes" or "1.5 GiB".
    package init(byteCount: Int) {
        guard byteCount >= kibibyte else {
            self = byteCount == 1 ? "1 byte" : "\(byteCount) bytes"
            return
        }
        let power = (Int.bitWidth - 1 - byteCount.leadingZeroBitCount) / 10
        let tenths = Int((Double(byteCount) / Double(1 << (10 * power)) * 10).rounded())
        let fraction = tenths % 10 == 0 ? "" : ".\(tenths % 10)"
        self = "\(tenths / 10)\(fraction) \(["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power - 1])"
    }
}

extension Unicode.Scalar {
    /// Controls, line separators and the marks that reverse the direction of text.
    package var steersDisplay: Bool {
        switch value {
        case ..<0x20, 0x7F...0x9F, 0x2028...0x202E, 0x2066...0x2069: true
        default: false
        }
    }
}

/// "1 file", "2 files".
package func counted(_ count: Int, _ noun: String, _ plural: String? = nil) -> String {
    "\(count) \(count == 1 ? noun : plural ?? noun + "s")"
}
