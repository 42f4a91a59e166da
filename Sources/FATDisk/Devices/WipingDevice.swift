import FATSupport

/// Makes a promise of the hint that a discard is: the bytes become zeros, or the next flush fails.
package final class WipingDevice: DeviceLayer, @unchecked Sendable {
    private let failure = Locked<VolumeError?>(nil)

    package init(_ base: any BlockDevice) { super.init(base) }

    package override func discard(_ range: Range<Int>) throws(VolumeError) {
        do { try writeZeros(range) } catch {
            failure.withLock { $0 = VolumeError(error.errno, "cannot wipe what was removed: \(error.context)") }
        }
    }

    package override func flush() throws(VolumeError) {
        try super.flush()
        if let error = failure.withLock({ $0 }) { throw error }
    }
}
