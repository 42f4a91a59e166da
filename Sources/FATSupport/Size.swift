extension Int {
    /// Reads a size as `truncate` and `dd` do: K, M, G and T, alone or with iB, are powers of 1024; with B, of 1000.
    /// Places in flash are given in hexadecimal, after `0x`.
    package init?(size text: String) {
        if text.lowercased().hasPrefix("0x"), text.dropFirst(2).allSatisfy(\.isHexDigit) {
            self.init(text.dropFirst(2), radix: 16)
            return
        }
        let number = text.prefix { $0.isASCII && ($0.isNumber || $0 == ".") }
        let suffix = text.dropFirst(number.count).drop { $0 == " " }.lowercased()
        var unit: Int128 = 1
        if !suffix.isEmpty, suffix != "b" {
            let base: Int128? = ["": 1024, "ib": 1024, "b": 1000][suffix.dropFirst()]
            guard let base, let power = Array("kmgtp").firstIndex(where: { $0 == suffix.first }) else { return nil }
            for _ in 0...power { unit *= base }
        }
        let parts = number.split(separator: ".", omittingEmptySubsequences: false)
        guard parts.count <= (unit == 1 ? 1 : 2), number.count <= 20, let digits = Int128(parts.joined()) else {
            return nil
        }
        let scale = parts.dropFirst().joined().reduce(Int128(1)) { scale, _ in scale * 10 }
        self.init(exactly: digits * unit / scale)
    }
}
