import CFATLinux
import FATConfinement
import FATDisk
import FATEngine
import FATSupport
import FATUpkeep
import Glibc
import SwiftFATCore

/// The life of one mount: give up privileges, open the volume, have it mounted, serve, and put everything on the device.
///
/// It takes over the process, which is to exit when ``serve()`` returns.
package final class Driver: @unchecked Sendable {
    /// The system log drops the lines of a program that sends many more at once.
    private static let loggedLosses = 1000

    private let broker: Broker
    private let alerts = Alerts()
    private let confinement: Confinement
    private let getsNoFlushes: Bool
    private let device: ClaimedDevice
    private let volume: LiveVolume
    private let mount: Broker.Mounted
    private let session: Session
    private var control: ControlServer?
    private let outcome = Locked<Result<Void, VolumeError>?>(nil)

    /// Confines this process, which must have one thread, and mounts. Requests wait until ``serve()``.
    ///
    /// If this throws, `site` has been told why.
    package static func start(on medium: ReservedMedium, at site: any MountSite, options: MountOptions)
        throws(VolumeError) -> Driver
    {
        let plan = KernelMount(
            source: medium.name, options: options, triesBlockDevice: medium.mayBeTakenByKernel && geteuid() == 0,
            hold: medium.file?.hold, kernelChecksPermissions: !PermissionCheck.isNeeded(for: options))
        do { try SystemScope.enter(forMountOf: medium.name, isForDesktop: options.isForDesktop) } catch {
            Log.notice("the driver has no scope of its own, so unmount it before the machine sleeps: \(error)")
        }
        var broker: Broker?
        do {
            let started = try Broker(for: plan, at: site, redial: medium.redial)
            broker = started
            return try Driver(medium, plan: plan, broker: started)
        } catch {
            if let broker { broker.giveUp(because: error) } else { site.giveUp(because: error) }
            throw error
        }
    }

    private init(_ reserved: ReservedMedium, plan: KernelMount, broker: Broker) throws(VolumeError) {
        var (medium, options) = (reserved, plan.options)
        let log: @Sendable (String) -> Void = { [name = medium.name] in Log.notice("\(name): \($0)") }
        if medium.redial != nil { medium.redial = broker.redial }
        Log.send(through: broker.log)
        (self.broker, getsNoFlushes) = (broker, medium.file?.node?.isWriteThrough == true)
        if case .recognised = options.volume.board {
            options.volume.board = .recognised(identity: medium.file?.node?.identity ?? "")
        }
        let isRemovable = medium.file?.node?.isRemovable == true
        confinement = try Confinement.enter()

        let loop = RequestLoop()
        device = try medium.enter()
        Signals.hold()
        options.volume.isImage = device.isImage
        options.volume.wipes = device.isImage && !options.keepsDeleted
        options.volume.trustsHost = device.isImage && options.isAsync
        (options.volume.log, options.volume.willWait) = (log, loop.willWait)
        let card = isRemovable ? device.resuming(log: log) : nil
        (options.volume.alert, options.volume.card) = (alerts.raise, card)
        do { volume = try LiveVolume(device: card ?? device, options: options.volume) } catch {
            throw error.about(medium.name.printable)
        }
        if volume.layout.hasShortNames { try options.volume.codePage.requireInstalled() }
        if let reason = volume.readOnlyReason {
            let lost = "it has no partition table. `swiftfat check --repair` can restore that."
            log("mounting read-only: \(medium.isTableLost ? lost : "\(reason)")")
            let isDamaged = medium.isTableLost || reason.advice == .repair
            alerts.raise(isDamaged ? .readOnlyUntilRepaired : device.isReadOnly ? .writeProtected : .readOnly)
        }

        mount = try broker.mount(isReadOnly: volume.isReadOnly)
        alerts.connect(to: broker.herald())
        // An image may be copied the moment that it is unmounted, so `async` spares it only the flushes.
        let waits = !mount.isOnBlockDevice && !volume.isReadOnly && (device.isImage || !options.isAsync)
        if plan.triesBlockDevice, waits {
            log("this kernel cannot make `umount` wait for the device, so closing a file waits instead")
        }
        session = Session(
            Durability(volume: volume, waitsForDevice: waits, commitsOnClose: options.commitsOnClose), options: options,
            check: plan.kernelChecksPermissions
                ? nil : PermissionCheck(permissions: options.permissions, broker: broker),
            loop: loop, broker: broker, volumeStart: device.offset)
        do {
            control = ControlServer(on: try broker.listener(), volume: volume, options: options, mounter: mount.owner)
        } catch {
            Log.notice(error)
        }
    }

    /// Returns once the volume has been unmounted and all is on the device. Throws if anything was lost.
    package func serve() throws(VolumeError) {
        Log.record("\(device.name): \(volume.layout.format.title) mounted on \(mount.folder)")
        for means in confinement.lacking {
            Log.record("\(device.name): the kernel offers no \(means) to confine the driver")
        }
        if !volume.isReadOnly, volume.board == nil, getsNoFlushes {
            Log.notice("\(device.name): \(ActiveMount.noFlushesWarning)")
        }
        Signals.logCrashes(with: volume.tracer)
        // libfuse allocates for each request, a little more than glibc has its quick bins for by default.
        mallopt(M_MXFAST, 160)
        // A thread's own arena takes a system call for each page that it grows by. No thread may have one yet.
        mallopt(M_ARENA_MAX, 1)
        let served = Result { () throws(VolumeError) in
            try volume.startBackgroundWork()
            try control?.start()
            _ = try SystemThread(name: "signals") {
                Signals.awaitStop()
                self.broker.unmount()
                self.session.stop()
            }
            try session.run(mount.connection, readAheadSetting: broker.readAheadSetting()) { self.finish() }
        }
        if case .failure = served { broker.unmount() }
        let outcome = finish()
        control?.waitForClients()
        alerts.awaitDelivery()
        try served.get()
        try outcome.get()
    }

    /// Under fuseblk the kernel asks for this, and waits. Otherwise it follows the unmount.
    @discardableResult
    private func finish() -> Result<Void, VolumeError> {
        outcome.withLock { outcome in
            if let outcome { return outcome }
            control?.stopListening()
            broker.forgetMount()
            let result = Result { () throws(VolumeError) in try volume.close() }.mapError {
                $0.about(device.name.printable)
            }
            broker.releaseDevice()
            device.releaseDuringUnmount()
            outcome = result
            switch result {
            case .success: Log.record("\(device.name): unmounted from \(mount.folder)")
            case .failure:
                alerts.raise(.lostChanges)
                // `umount` cannot fail for this, and the last `close` may not have known yet.
                Log.alarm(
                    "\(device.name): DATA LOST: not all that was written to \(mount.folder) has reached the "
                        + "device, even if no program reported an error")
                for line in LostFiles(of: volume)?.lines(under: mount.folder, limit: Self.loggedLosses) ?? [] {
                    Log.alarm(line)
                }
            }
            control?.finish(with: result)
            return result
        }
    }
}
