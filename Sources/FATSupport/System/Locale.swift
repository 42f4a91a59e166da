import CFATLinux
import Glibc

/// What the system knows of time zones.
package enum LocalZone {
    /// Takes note of `TZ` as it is now.
    package static func reload() { tzset() }

    /// Seconds east of UTC at a moment, by the rule of that date.
    package static func offset(at seconds: Int) -> Int {
        var (seconds, parts) = (seconds, tm())
        localtime_r(&seconds, &parts)
        return parts.tm_gmtoff
    }
}

/// Converts text between character sets, named as iconv names them. Nil if either lacks a character.
package func convertText(_ input: [UInt8], from source: String, to target: String) -> [UInt8]? {
    var output = [UInt8](zeros: 4 * input.count)
    let count = linux_convert_text(source, target, input, input.count, &output, output.count)
    return count < 0 ? nil : Array(output.prefix(count))
}
