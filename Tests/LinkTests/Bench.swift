import FATDisk
import FATLink
import FATSupport
import Foundation
import TestSupport

/// A simulated accessory on a thread of its own, for as long as the bench lasts.
final class Bench {
    let medium: any BlockDevice
    let path: String
    private let scratch: Scratch
    private let accessory: SimulatedAccessory
    private let thread: SystemThread
    /// A pseudo-terminal hangs up when its last user leaves.
    private var port: Descriptor?

    init(
        _ medium: any BlockDevice = MemoryDevice(size: 4 * mebibyte), overTerminal: Bool = false,
        faults: [WireConditions.Fault: Double] = [:], seed: Int = 1, scratch: Scratch? = nil
    ) throws {
        var conditions = WireConditions()
        (conditions.faults, conditions.seed) = (faults, seed)
        let accessory = try SimulatedAccessory(
            medium: medium, conditions: conditions, battery: Battery(percent: 42, isCharging: true))
        self.medium = medium
        self.accessory = accessory
        self.scratch = try scratch ?? Scratch()
        if overTerminal {
            var (near, far): (Int32, Int32) = (0, 0)
            guard openpty(&far, &near, nil, nil, nil) == 0 else { throw VolumeError.system("no pseudo-terminal") }
            for end in [near, far] { _ = fcntl(end, F_SETFD, FD_CLOEXEC) }
            port = Descriptor(owning: near)
            path = try FileManager.default.destinationOfSymbolicLink(atPath: "/proc/self/fd/\(near)")
            let end = Descriptor(owning: far)
            // The settings are shared by both ends. Restoring them leaves it to the host to make the port raw.
            var cooked = termios()
            tcgetattr(near, &cooked)
            let stream = try ByteStream(serialPort: end)
            tcsetattr(near, TCSANOW, &cooked)
            thread = try SystemThread(name: "accessory") { try? accessory.serve(port: stream) }
        } else {
            path = self.scratch["socket"]
            let listener = try SocketListener(path: path)
            thread = try SystemThread(name: "accessory") { accessory.serve(listener) }
        }
    }

    deinit { stop() }

    func connect() throws -> LinkDevice { try LinkPort(path: path).connect() }

    /// Returns how often each fault struck.
    @discardableResult
    func stop() -> [WireConditions.Fault: Int] {
        accessory.stop()
        thread.join()
        return accessory.faultCounts
    }
}

extension LinkPort {
    func connect(timeout: Duration = LinkDevice.defaultTimeout) throws(VolumeError) -> LinkDevice {
        try LinkDevice(on: dial(), timeout: timeout)
    }
}
