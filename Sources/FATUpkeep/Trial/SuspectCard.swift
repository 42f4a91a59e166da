import FATDisk
import FATSupport

/// A card under test. A place that fails is a finding, and only a card that has gone is an error.
final class SuspectCard {
    struct Pace {
        private var (byteCount, time) = (0, Duration.zero)

        var bytesPerSecond: Int? {
            byteCount > 0 ? Int(Double(byteCount) / max(time / Duration.seconds(1), 1e-6)) : nil
        }

        /// Small transfers would tell of the card's delay, not of its speed.
        fileprivate mutating func note(_ count: Int, since start: Uptime) {
            if count == 0 || count >= 256 * kibibyte {
                (byteCount, time) = (byteCount + count, time + (Uptime.now - start))
            }
        }
    }

    let device: any BlockDevice
    private(set) var (reading, writing) = (Pace(), Pace())
    /// The lowest range that has failed, somewhere within it.
    var firstFault: Range<Int>?

    init(_ device: any BlockDevice) { self.device = device }

    private func noteFault(in range: Range<Int>) {
        if range.upperBound < firstFault?.upperBound ?? .max { firstFault = range }
    }

    func sector(at offset: Int) -> Range<Int> { Range(start: offset, count: device.sectorSize) }

    func read(_ range: Range<Int>) throws(VolumeError) -> [UInt8]? {
        let start = Uptime.now
        do throws(VolumeError) {
            let bytes = try device.bytes(in: range)
            reading.note(range.count, since: start)
            return bytes
        } catch {
            try excuse(error, in: range)
            return nil
        }
    }

    /// Its first sector mostly settles that it is not.
    func isBlank(_ range: Range<Int>) throws(VolumeError) -> Bool {
        guard try read(sector(at: range.lowerBound))?.isUniform == true else { return false }
        return try read(range)?.isUniform == true
    }

    /// Reads twice, as bytes that were read wrongly must never be written back.
    func readSurely(_ range: Range<Int>) throws(VolumeError) -> [UInt8]? {
        guard let bytes = try read(range) else { return nil }
        return try holds(bytes, at: range.lowerBound) ? bytes : nil
    }

    @discardableResult
    func holds(_ bytes: [UInt8], at offset: Int) throws(VolumeError) -> Bool {
        guard let found = try read(Range(start: offset, count: bytes.count)) else { return false }
        if found[...].matches(bytes[...]) { return true }
        let rightCount = found.withUnsafeBytes { bytes.withUnsafeBytes($0.commonLength) }
        noteFault(in: sector(at: offset + rightCount.roundedDown(to: device.sectorSize)))
        return false
    }

    @discardableResult
    func write(_ bytes: [UInt8], at offset: Int) throws(VolumeError) -> Bool {
        let start = Uptime.now
        do throws(VolumeError) {
            try device.write(bytes, at: offset)
            writing.note(bytes.count, since: start)
            return true
        } catch {
            try excuse(error, in: Range(start: offset, count: bytes.count))
            return false
        }
    }

    func flush() throws(VolumeError) {
        let start = Uptime.now
        try device.flush()
        writing.note(0, since: start)
    }

    private func excuse(_ error: VolumeError, in range: Range<Int>) throws(VolumeError) {
        guard error.kind != .disconnected, (try? device.bytes(in: sector(at: 0))) != nil else { throw error }
        noteFault(in: range)
    }
}
