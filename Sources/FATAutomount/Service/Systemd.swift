import FATConfinement
import FATSupport
import Glibc

/// What we ask of the service manager.
enum Systemd {
    static func startMount(of device: String) throws(VolumeError) {
        try run(["systemctl", "start", "--no-block", unit(for: device)])
    }

    /// Returns when the mounts, their drivers and their folders have gone.
    static func stopMounts(of devices: [String]) throws(VolumeError) {
        try run(["systemctl", "stop"] + devices.map(unit))
    }

    /// Returns when udev has dealt with all that the kernel has reported, or has taken too long.
    static func awaitDeviceEvents() { try? run(["udevadm", "settle", "--timeout=10"]) }

    /// Starts a shell command as a unit of its own, which may outlive the mount and has none of the driver's limits.
    ///
    /// The facts reach it only as variables, so that no label is ever read as code.
    static func launch(_ command: String, facts: [String: String]) throws(VolumeError) {
        let variables = facts.merging(["COMMAND": command]) { $1 }.map { "--setenv=SWIFTFAT_\($0)=\($1)" }
        try run(
            ["systemd-run", "--quiet", "--no-block", "--collect", "--description=The command in swiftfat.conf"]
                + ["--property=SyslogIdentifier=swiftfat"] + variables
                // systemd would expand the command's own variables if it stood here itself.
                + ["/bin/sh", "-c", "${SWIFTFAT_COMMAND}"])
    }

    private static func unit(for device: String) -> String { "swiftfat@\(device).service" }

    private static func run(_ words: [String]) throws(VolumeError) {
        let (status, output) = try ChildProcess.run(words)
        guard status == 0 else { throw VolumeError(EIO, "\(words[0]) failed: \(output.printable)") }
    }
}
