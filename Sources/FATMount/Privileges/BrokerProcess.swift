import CFATLinux
import FATConfinement
import FATSupport
import Glibc

/// The far end of a ``Broker``. It keeps the privileges that its driver gives up, and so trusts nothing that it is sent.
final class BrokerProcess {
    private enum Stage {
        case waiting
        /// The driver may yet say why.
        case failed
        case mounted(ActiveMount)
        case over
    }

    private let plan: KernelMount
    private let site: any MountSite
    private let redial: (() throws(VolumeError) -> Descriptor)?
    private let unmounting: MessagePort
    private let driverLife: UnsafeMutableRawPointer
    private var stage = Stage.waiting
    /// Made while there are privileges for it, and handed over once.
    private var listener: Result<Descriptor, VolumeError>?
    private var readAheadSetting: Descriptor?
    private var herald: Descriptor?

    init(
        plan: KernelMount, site: any MountSite, redial: (() throws(VolumeError) -> Descriptor)?,
        unmounting: MessagePort, driverLife: UnsafeMutableRawPointer
    ) {
        (self.plan, self.site, self.redial) = (plan, site, redial)
        (self.unmounting, self.driverLife) = (unmounting, driverLife)
    }

    /// Returns when the driver has ended. No signal that asks the driver to stop ends this sooner.
    func serve(_ requests: MessagePort) {
        Signals.hold()
        _ = chdir("/")
        linux_name_thread("fat-broker")
        ProcessFiles.closeOwn(but: [requests.socket, unmounting.socket, plan.hold?.opening].compactMap(\.self))
        while var message = requests.receive(), let request = Broker.Request(rawValue: message.words.removeFirst()) {
            requests.answer { () throws(VolumeError) in try answer(request, message) }
        }
    }

    private func answer(_ request: Broker.Request, _ message: Message) throws(VolumeError) -> Message {
        switch (request, stage) {
        case (.mount, .waiting):
            stage = .failed
            return try mount(isReadOnly: message[0] == "true")
        case (.giveUp, .waiting), (.giveUp, .failed):
            stage = .over
            site.giveUp(because: VolumeError(message))
        case (.listener, _): return Message(file: try listener.take()?.get())
        case (.readAhead, _): return Message(file: readAheadSetting.take())
        case (.herald, _): return Message(file: herald.take())
        case (.redial, _): return Message(file: try redial?())
        case (.isMember, .mounted):
            let groups = pid_t(message[0]).flatMap(Caller.init)?.groups ?? []
            return Message(words: ["\(groups.contains(plan.options.permissions.group))"])
        case (.isReadOnly, .mounted(let mount)): return Message(words: ["\(mount.current?.isReadOnly == true)"])
        case (.job, _):
            let job = pid_t(message[0]).flatMap(Caller.init)?.job
            return Message(words: job.map { ["\($0.leader)", $0.command?.rawValue ?? ""] } ?? [])
        case (.releaseDevice, _): plan.hold?.release()
        case (.log, _): Log.toSystemLog(message[1], isAlarm: message[0] == "true")
        case (.mount, _), (.giveUp, _), (.isMember, _), (.isReadOnly, _): throw VolumeError(EPERM)
        }
        return Message()
    }

    /// The driver waits for this, so nothing here may look into the new mount.
    private func mount(isReadOnly: Bool) throws(VolumeError) -> Message {
        var made: (ActiveMount, Descriptor)?
        try site.withFolder { folder throws(VolumeError) in
            let announcement = try? ControlAddress.announceMount(on: folder)
            defer { withExtendedLifetime(announcement) {} }
            let (mount, connection) = try plan.make(
                on: folder, isReadOnly: isReadOnly || plan.options.volume.isReadOnly,
                as: site.isManaged || plan.options.isForDesktop ? plan.options.owner : getuid())
            listener = Result { () throws(VolumeError) in try ControlAddress.listener(for: mount) }
            made = (mount, connection)
        }
        guard let (mount, connection) = made else { throw VolumeError(EINVAL) }
        stage = .mounted(mount)
        let isOnBlockDevice = mount.entry.type.hasPrefix("fuseblk")
        readAheadSetting = try? Descriptor(
            path: "/sys/class/bdi/\(mount.entry.device)\(isOnBlockDevice ? "-fuseblk" : "")/read_ahead_kb",
            flags: O_WRONLY)
        let facts = [mount.mountPoint, "\(mount.owner)", "\(isOnBlockDevice)"]
        settleDown(beside: mount)
        plan.hold?.awaitSuccession()
        return Message(words: facts, file: connection)
    }

    /// Keeps only what is still needed. Capabilities belong to a thread, so the others start after that.
    private func settleDown(beside mount: ActiveMount) {
        // No sooner: autofs knows the mount that it has asked for by its process group, and makes all others wait.
        setsid()
        ProcessFiles.redirect(ProcessFiles.standardStreams, to: ProcessFiles.nothing)
        herald = Herald.start(for: plan.options.owner, place: mount.mountPoint, source: plan.source)
        let abortSwitch = AbortSwitch(of: mount)
        defer { watchDriver(with: abortSwitch) }
        guard !site.isManaged else {
            try? Confinement.dropPrivileges()
            shutdown(unmounting.socket.number, Int32(SHUT_RDWR))
            return
        }
        // An ordinary user has none, and needs fusermount3 to gain some.
        if geteuid() == 0 { _ = linux_limit_privileges(1, redial == nil ? 0 : 1) }
        let unmounter = try? SystemThread(name: "unmount") { [unmounting] in
            if unmounting.receive() != nil { mount.unmountOrDetach() }
            shutdown(unmounting.socket.number, Int32(SHUT_RDWR))
        }
        if unmounter == nil { shutdown(unmounting.socket.number, Int32(SHUT_RDWR)) }
    }

    private func watchDriver(with abortSwitch: AbortSwitch) {
        nonisolated(unsafe) let life = driverLife
        _ = try? SystemThread(name: "driver watch") {
            linux_await_thread_death(life)
            // A driver that is not stuck closes its port meanwhile, which ends this process.
            sleep(1)
            abortSwitch.pull()
        }
    }
}
