import Glibc

/// What the system knows of time zones.
package enum LocalZone {
    /// Takes note of `TZ` as it is now.
    package static func reload() { tzset() }

    /// Loads the zone for the life of the process. Unless `TZ` is set, each reload would look at its file again.
    package static func keepLoaded() {
        setenv("TZ", ":/etc/localtime", 0)
        tzset()
    }

    /// Seconds east of UTC at a moment, by the rule of that date.
    package static func offset(at seconds: Int) -> Int {
        var (seconds, parts) = (seconds, tm())
        localtime_r(&seconds, &parts)
        return parts.tm_gmtoff
    }
}

/// Converts text from one character set to another. Once it is made, it opens no file.
package final class TextConverter: @unchecked Sendable {
    private let state: Locked<iconv_t>

    /// Takes iconv's names. Nil if the system lacks either.
    package init?(from source: String, to target: String) {
        guard let opened = iconv_open(target, source), Int(bitPattern: opened) != -1 else { return nil }
        state = Locked(opened)
    }

    deinit { _ = state.withLock { iconv_close($0) } }

    /// Nil if either set lacks a character.
    package func convert(_ bytes: [UInt8]) -> [UInt8]? {
        var (input, output) = (bytes, [UInt8](zeros: 4 * bytes.count))
        var (left, room) = (input.count, output.count)
        let isDone = input.withUnsafeMutableBytes { input in
            output.withUnsafeMutableBytes { output in
                var from = input.baseAddress?.assumingMemoryBound(to: CChar.self)
                var to = output.baseAddress?.assumingMemoryBound(to: CChar.self)
                // The second call gives up a letter that was held back for an accent, and leaves nothing for the next text.
                return state.withLock {
                    ![iconv($0, &from, &left, &to, &room), iconv($0, nil, nil, &to, &room)].contains(-1)
                }
            }
        }
        return isDone ? output.dropLast(room) : nil
    }
}
