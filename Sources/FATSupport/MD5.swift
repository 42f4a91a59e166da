import Glibc

/// The digest of RFC 1321. It tells a stored link from a file and derives serials, and guards nothing.
package enum MD5 {
    private static let sines = (1...64).map { UInt32(abs(sin(Double($0))) * 0x1p32) }
    private static let shifts: [UInt32] = [7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21]

    package static func of(_ message: [UInt8]) -> [UInt8] {
        var padded = message + [0x80]
        padded += [UInt8](zeros: (padded.count + 8).roundedUp(to: 64) - padded.count)
        padded[at: padded.count - 8, as: UInt64.self] = UInt64(message.count) * 8

        var state: SIMD4<UInt32> = [0x6745_2301, 0xEFCD_AB89, 0x98BA_DCFE, 0x1032_5476]
        for block in stride(from: 0, to: padded.count, by: 64) {
            var (a, b, c, d) = (state.x, state.y, state.z, state.w)
            for step in 0..<64 {
                let mixed: UInt32
                let word: Int
                switch step / 16 {
                case 0: (mixed, word) = (b & c | ~b & d, step)
                case 1: (mixed, word) = (d & b | ~d & c, 5 * step + 1)
                case 2: (mixed, word) = (b ^ c ^ d, 3 * step + 5)
                default: (mixed, word) = (c ^ (b | ~d), 7 * step)
                }
                let input = padded[at: block + word % 16 * 4, as: UInt32.self]
                let sum = a &+ mixed &+ sines[step] &+ input
                let shift = shifts[step / 16 * 4 + step % 4]
                let rotated: UInt32 = sum << shift | sum >> (32 - shift)
                (a, b, c, d) = (d, b &+ rotated, b, c)
            }
            state &+= SIMD4(a, b, c, d)
        }
        var digest = [UInt8](zeros: 16)
        for index in 0..<4 { digest[at: 4 * index, as: UInt32.self] = state[index] }
        return digest
    }
}
