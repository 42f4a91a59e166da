import FATAutomount
import FATMount
import FATSupport
import Glibc

enum AutomountCommand: Command {
    private enum Step: String, CaseIterable {
        case run, stop, clean, swap, sweep, sleep, owner, admit
    }

    private static let step = Argument(name: "STEP", kind: .choice(Step.allCases.map(\.rawValue)), help: "What to do")
    private static let device = Argument(
        name: "DEVICE", kind: .file, help: "A device's node, or its name, such as sdb1", isOptional: true)

    static let syntax = Syntax(
        name: "automount", summary: "Carry out one step of an automatic mount.", arguments: [step, device],
        details: """
            udev, systemd and polkit call this. To mount a stick again without unplugging it, run \
            `systemctl start swiftfat@sdb1`.

            Steps:
              run    Mount DEVICE unless it is to be left alone, and serve it
              stop   Unmount it, even if programs are using it
              clean  Remove what is left of its mount once the driver has ended
              swap   Follow a change of card in the reader DEVICE
              sweep  Remove the folders that a power cut has left
              sleep  Put everything on all devices, before the machine sleeps
              owner  Print the name of the user for whom DEVICE is mounted
              admit  Fail if the settings exclude DEVICE
            """)

    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        // Only a unit has systemd as its parent. A terminal may inherit the variable.
        if getenv("JOURNAL_STREAM") != nil, getppid() == 1 { Log.detach() }
        guard let step = Step(rawValue: call[step]) else { return syntax.failureStatuses.usage }
        guard step == .owner || geteuid() == 0 else {
            throw VolumeError(EPERM, "only root can do this", remedy: "`swiftfat mount` mounts by hand.")
        }
        func name() throws(VolumeError) -> String {
            guard let name = call.value(of: device) else { throw VolumeError(EINVAL, "DEVICE is missing") }
            return name
        }
        switch step {
        case .run: try Automount(device: name()).run()
        case .stop: try Automount(device: name()).stop()
        case .clean: try Automount(device: name()).cleanUp()
        case .swap: try CardSwap(disk: name()).follow()
        case .sweep: Automount.sweep()
        case .sleep: try ActiveMount.prepareForSleep()
        case .admit: try Automount(device: name()).requireAdmission()
        case .owner: try Terminal.print(owner(of: name()))
        }
        return .success
    }

    private static func owner(of device: String) throws(VolumeError) -> String {
        guard let mount = Automount(device: device).mount else {
            throw VolumeError(ENOENT, "\(device.printable) is not automounted")
        }
        return getpwuid(mount.owner).map { String(cString: $0.pointee.pw_name) } ?? "\(mount.owner)"
    }
}
