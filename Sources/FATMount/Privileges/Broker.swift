import CFATLinux
import FATConfinement
import FATSupport
import Glibc

/// A driver's way to the few things that it needs from outside its ``Confinement``.
///
/// They are done by a ``BrokerProcess``, which never reads the medium, and ends with the driver.
final class Broker: Sendable {
    /// The first word of each message. None takes a path.
    enum Request: String {
        case mount, giveUp, listener, readAhead, herald, log, isMember, isReadOnly, redial, job, releaseDevice
    }

    /// What the driver is told of its mount.
    struct Mounted {
        let connection: Descriptor
        let folder: String
        let owner: uid_t
        /// Whether `umount` waits for the driver.
        let isOnBlockDevice: Bool
    }

    private let requests: Locked<MessagePort>
    /// Apart, since an unmount waits for the driver, which may have something to log first.
    private let unmounting: MessagePort

    /// Call this before any thread is started, on the thread that lasts as long as the driver.
    init(for mount: KernelMount, at site: any MountSite, redial: (() throws(VolumeError) -> Descriptor)?)
        throws(VolumeError)
    {
        guard let life = linux_mark_thread_life() else { throw .system("cannot start a process") }
        let (_, ports) = try ChildProcess.fork(withPorts: 2) { ports in
            BrokerProcess(plan: mount, site: site, redial: redial, unmounting: ports[1], driverLife: life).serve(
                ports[0])
        }
        (requests, unmounting) = (Locked(ports[0]), ports[1])
        // The broker has it now, and alone can make way for the kernel at the last moment.
        mount.hold?.release()
    }

    /// This works once.
    func mount(isReadOnly: Bool) throws(VolumeError) -> Mounted {
        let answer = try ask(.mount, ["\(isReadOnly)"])
        return Mounted(
            connection: try Self.file(in: answer), folder: answer[0], owner: uid_t(answer[1]) ?? 0,
            isOnBlockDevice: answer[2] == "true")
    }

    /// Says why there will be no mount.
    func giveUp(because error: VolumeError) { _ = try? ask(.giveUp, error.words) }

    /// The socket for the mount's ``ControlServer``.
    func listener() throws(VolumeError) -> Descriptor { try Self.file(in: ask(.listener)) }

    /// The mount's read-ahead in sysfs, if root has mounted.
    func readAheadSetting() -> Descriptor? { try? ask(.readAhead).file }

    /// The socket of the mount's ``Herald``, if there is anybody to tell.
    func herald() -> Descriptor? { try? ask(.herald).file }

    func log(_ message: String, isAlarm: Bool) { _ = try? ask(.log, ["\(isAlarm)", message]) }

    /// Whether a thread is in the group that the files belong to.
    func isMember(_ thread: pid_t) -> Bool { (try? ask(.isMember, ["\(thread)"]))?[0] == "true" }

    /// Nil if the thread has ended, or is hidden.
    func job(of thread: pid_t) -> Job? {
        guard let answer = try? ask(.job, ["\(thread)"]), let leader = pid_t(answer[0]) else { return nil }
        return Job(leader: leader, command: Job.Command(rawValue: answer[1]))
    }

    /// Lets other drivers have the device.
    func releaseDevice() { _ = try? ask(.releaseDevice) }

    /// Whether the kernel now takes the mount for read-only, which it does not tell the driver.
    var isReadOnly: Bool { (try? ask(.isReadOnly))?[0] == "true" }

    /// A new connection to a link's socket.
    func redial() throws(VolumeError) -> Descriptor { try Self.file(in: ask(.redial)) }

    /// Returns when the mount is gone from the mount table, or at once if it is not ours to end.
    func unmount() {
        if unmounting.send(Message(words: ["unmount"])) { _ = unmounting.receive() }
    }

    /// After this the broker does not unmount, and so cannot take a later mount on the same folder for ours.
    func forgetMount() { shutdown(unmounting.socket.number, Int32(SHUT_WR)) }

    private func ask(_ request: Request, _ words: [String] = []) throws(VolumeError) -> Message {
        try requests.withLock { port throws(VolumeError) in
            port.send(Message(words: [request.rawValue] + words))
            return try port.awaitAnswer(from: "the driver's broker")
        }
    }

    private static func file(in answer: Message) throws(VolumeError) -> Descriptor {
        guard let file = answer.file else { throw VolumeError(EMFILE) }
        return file
    }
}
