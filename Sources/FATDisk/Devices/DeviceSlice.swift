import FATSupport

/// A stretch of another device, such as one partition of a disk.
package final class DeviceSlice: BlockDevice {
    private let whole: any BlockDevice
    private let start: Int
    package let size: Int

    /// Whatever part of `range` lies past the end of `whole` is left out.
    package init(of whole: any BlockDevice, range: Range<Int>) {
        let range = range.clamped(to: 0..<whole.size)
        self.whole = whole
        start = range.lowerBound
        size = range.count
    }

    package var sectorSize: Int { whole.sectorSize }
    package var isReadOnly: Bool { whole.isReadOnly }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try whole.read(into: &buffer, at: start + offset)
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        try whole.write(bytes, at: start + offset)
    }

    package func flush() throws(VolumeError) { try whole.flush() }

    package func discard(_ range: Range<Int>) throws(VolumeError) {
        try whole.discard(Range(start: start + range.lowerBound, count: range.count))
    }

    package func writeZeros(_ range: Range<Int>) throws(VolumeError) {
        try whole.writeZeros(Range(start: start + range.lowerBound, count: range.count))
    }
}

extension BlockDevice {
    /// The bytes in `range`, as a device.
    package func slice(_ range: Range<Int>) -> any BlockDevice {
        range == 0..<size ? self : DeviceSlice(of: self, range: range)
    }
}
