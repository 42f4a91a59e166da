import FATSupport

/// Passes every call on to another device, or to a stretch of it such as one partition. Subclasses step in.
package class DeviceLayer: BlockDevice, @unchecked Sendable {
    let base: any BlockDevice
    private let start: Int
    package let size: Int

    /// Whatever part of `range` lies past the end of `base` is left out.
    init(_ base: any BlockDevice, range: Range<Int> = 0..<Int.max) {
        let range = range.clamped(to: 0..<base.size)
        self.base = base
        start = range.lowerBound
        size = range.count
    }

    package var sectorSize: Int { base.sectorSize }
    package var isReadOnly: Bool { base.isReadOnly }

    package func read(into buffer: inout MutableRawSpan, at offset: Int) throws(VolumeError) {
        try base.read(into: &buffer, at: start + offset)
    }

    package func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) {
        try base.write(bytes, at: start + offset)
    }

    package func flush() throws(VolumeError) { try base.flush() }

    package func discard(_ range: Range<Int>) throws(VolumeError) {
        try base.discard(range.shifted(by: start))
    }

    package func writeZeros(_ range: Range<Int>) throws(VolumeError) {
        try base.writeZeros(range.shifted(by: start))
    }
}

/// Shows a device as write-protected.
private final class ReadOnlyLayer: DeviceLayer, @unchecked Sendable {
    override var isReadOnly: Bool { true }

    override func write(_ bytes: RawSpan, at offset: Int) throws(VolumeError) { throw VolumeError(kind: .readOnly) }
    override func discard(_ range: Range<Int>) throws(VolumeError) { throw VolumeError(kind: .readOnly) }
    override func writeZeros(_ range: Range<Int>) throws(VolumeError) { throw VolumeError(kind: .readOnly) }
}

extension BlockDevice {
    package var readOnly: any BlockDevice { isReadOnly ? self : ReadOnlyLayer(self) }

    /// The bytes in `range`, as a device.
    package func slice(_ range: Range<Int>) -> any BlockDevice {
        range == 0..<size ? self : DeviceLayer(self, range: range)
    }
}
