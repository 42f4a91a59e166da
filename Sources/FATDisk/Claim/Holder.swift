import FATSupport
import Glibc

/// Whoever keeps a volume from us.
package enum Holder: Equatable, Sendable {
    /// A mount, ours or another driver's. With several volumes in one file, the mount table cannot tell which.
    case mount(candidates: [String])
    /// A driver of ours whose mount has gone, has yet to appear, or is in another namespace.
    case driverWithoutMount
    case program
    /// The kernel, or a program that has opened this device exclusively.
    case system(device: String)

    /// How long it is worth waiting for this holder to go, or to turn into another.
    func patience(after earlier: Holder? = nil) -> Duration {
        switch self {
        case .mount: .zero
        // It may have a slow card to flush.
        case .driverWithoutMount: .seconds(60)
        // The kernel lets go of a driver's device only after that driver has let go of the volume.
        case .system where earlier == .driverWithoutMount: .seconds(5)
        // It may be a driver that has yet to put up its sign, or somebody's brief probe.
        case .program, .system: .milliseconds(200)
        }
    }

    private static func refusal(mountedAt candidates: [String]) -> VolumeError {
        var error = VolumeError(EBUSY, "in use, mounted at \(candidates.map(\.printable).joined(separator: " or "))")
        error.mountPoint = candidates.count == 1 ? candidates[0] : nil
        return error.advising(.unmount)
    }

    func refusal(process: @autoclosure () -> (name: String, id: Int)?) -> VolumeError {
        func who() -> String { process().map { "\($0.name.printable) (process \($0.id))" } ?? "another program" }
        return switch self {
        case .mount(let candidates): Self.refusal(mountedAt: candidates)
        case .driverWithoutMount:
            VolumeError(
                EBUSY, "in use by \(who()), whose mount is detached or in another namespace",
                remedy: "Close the files that are still open on it.")
        case .program:
            VolumeError(EBUSY, "in use by \(who())", remedy: "Try again when that has finished.")
        case .system(let device):
            VolumeError(
                EBUSY, "in use: the kernel or another driver holds \(device.printable)",
                remedy: "`lsblk` may show what is using it.")
        }
    }
}
