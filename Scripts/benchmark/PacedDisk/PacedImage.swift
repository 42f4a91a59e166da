import FATSupport
import Glibc

/// An image that takes as long over each command as a slow device would.
struct PacedImage {
    /// What one kind of command costs.
    struct Pace {
        let latency: Duration
        var bytesPerSecond = Double.infinity

        /// Does the work, and then waits out the rest of its time.
        func spend(on count: Int, _ work: () throws(VolumeError) -> Void) throws(VolumeError) {
            let due = Uptime.now + (latency + .seconds(Double(count) / bytesPerSecond))
            try work()
            // A sleep overshoots, so the last stretch is spent awake.
            let nap = Int((due - .now) / .microseconds(1)) - 100
            if nap > 0 { usleep(UInt32(clamping: nap)) }
            while Uptime.now < due {}
        }
    }

    let file: Descriptor
    let size: Int
    let reading: Pace
    let writing: Pace
    let flushing: Pace

    /// Returns how many bytes there were.
    func read(into buffer: UnsafeMutableRawBufferPointer, at offset: Int) throws(VolumeError) -> Int {
        let count = min(buffer.count, max(size - offset, 0))
        try reading.spend(on: count) { () throws(VolumeError) in
            try file.read(into: buffer.part(from: 0, count: count), at: offset)
        }
        return count
    }

    func write(_ bytes: UnsafeRawBufferPointer, at offset: Int) throws(VolumeError) {
        guard bytes.count <= size - offset else { throw VolumeError(ENOSPC) }
        try writing.spend(on: bytes.count) { () throws(VolumeError) in try file.write(bytes, at: offset) }
    }

    func flush() throws(VolumeError) { try flushing.spend(on: 0) {} }
}
