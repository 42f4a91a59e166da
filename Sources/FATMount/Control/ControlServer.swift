import CFATLinux
import FATEngine
import FATSupport
import Glibc

/// The driver's end of `status`, `trace` and `unmount`. It only tells: nothing here changes the volume.
final class ControlServer: @unchecked Sendable {
    private static let clientLimit = 16
    private static let reportInterval = Duration.milliseconds(200)
    private static let traceBacklog = 10_000

    private let volume: LiveVolume
    private let listener: Descriptor
    private let trustedUsers: [uid_t]
    private let terms: MountTerms
    private let monitor = Monitor()
    private var clientCount = 0
    private var outcome: Result<Void, VolumeError>?

    init(on listener: Descriptor, volume: LiveVolume, options: MountOptions, mounter: uid_t) {
        (self.listener, self.volume) = (listener, volume)
        (trustedUsers, terms) = ([0, mounter, options.owner], MountTerms(options))
    }

    func start() throws(VolumeError) { _ = try SystemThread(name: "control") { self.acceptClients() } }

    /// The kernel may soon give this mount's device number to another.
    func stopListening() { shutdown(listener.number, Int32(SHUT_RDWR)) }

    func finish(with result: Result<Void, VolumeError>) {
        monitor.withLock {
            outcome = result
            monitor.wakeAll()
        }
    }

    /// Gives clients a moment to get their last message before the process ends.
    func waitForClients() {
        let deadline = Uptime.now + .seconds(1)
        monitor.withLock { while clientCount > 0, Uptime.now < deadline { monitor.wait(until: deadline) } }
    }

    private func acceptClients() {
        while case let number = retryingInterrupts({ linux_accept(listener.number) }), number >= 0 || errno != EINVAL {
            guard number >= 0 else {
                usleep(100_000)
                continue
            }
            let channel = Channel(Descriptor(owning: number))
            monitor.withLock {
                guard let peer = channel.socket.peer, trustedUsers.contains(peer), clientCount < Self.clientLimit else {
                    return
                }
                if (try? SystemThread(name: "client", { self.serve(channel) })) != nil { clientCount += 1 }
            }
        }
    }

    private func serve(_ channel: Channel) {
        switch channel.receive(Query.self) {
        case .reports: sendReports(over: channel)
        case .trace: sendTrace(over: channel)
        case .terms: _ = channel.send(terms)
        case .presence: _ = channel.send(volume.activity.failure == nil && volume.isReachable)
        case nil: break
        }
        monitor.withLock {
            clientCount -= 1
            monitor.wakeAll()
        }
    }

    private func sendReports(over channel: Channel) {
        var outcome = monitor.withLock { self.outcome }
        while true {
            var loss: String?
            if case .failure(let error) = outcome { loss = error.forCommands.description }
            let report = Report(
                activity: volume.activity, isFinal: outcome != nil, loss: loss, lostFiles: LostFiles(of: volume))
            guard channel.send(report), outcome == nil else { return }
            let due = Uptime.now + Self.reportInterval
            outcome = monitor.withLock {
                while self.outcome == nil, Uptime.now < due { monitor.wait(until: due) }
                return self.outcome
            }
        }
    }

    /// Operations never wait for a listener. One that is too slow misses records, and is told so.
    private func sendTrace(over channel: Channel) {
        // Under the monitor.
        nonisolated(unsafe) var backlog: (messages: [TraceMessage], missed: Int) = ([], 0)
        let token = volume.tracer.addObserver { [monitor] record in
            monitor.withLock {
                if backlog.messages.count < Self.traceBacklog {
                    backlog.messages.append(.record(record))
                } else {
                    backlog.missed += 1
                }
                monitor.wakeAll()
            }
        }
        defer { volume.tracer.removeObserver(token) }
        // This first message says that the trace has begun.
        var (messages, isOver): ([TraceMessage], Bool) = ([.missed(0)], false)
        while messages.allSatisfy(channel.send), !isOver, !channel.isAbandoned {
            (messages, isOver) = monitor.withLock {
                if backlog.messages.isEmpty, outcome == nil { monitor.wait(until: .now + .seconds(1)) }
                defer { backlog = ([], 0) }
                return (backlog.messages + (backlog.missed > 0 ? [.missed(backlog.missed)] : []), outcome != nil)
            }
        }
    }
}
