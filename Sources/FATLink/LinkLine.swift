import FATDisk
import FATSupport

/// A port that is ready for a session. Nothing has been read from it, and a session needs to open nothing more.
package struct LinkLine: Sendable {
    var stream: ByteStream
    /// Connects again if the stream breaks. Nil for a serial port.
    package var redial: (@Sendable () throws(VolumeError) -> Descriptor)?
    package var capture: LinkCapture?
    /// It lasts for as long as the line is used.
    let claim: Claim
}
