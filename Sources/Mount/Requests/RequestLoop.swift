import CFuse
import Glibc
import Storage
import Synchronization

/// Takes requests from the kernel, on as many threads as it takes to keep one listening.
///
/// One thread leads: it reads a request and serves it itself, which spares most requests a change of thread.
/// When it is about to wait for the device, it hands the lead to another.
final class RequestLoop: @unchecked Sendable {
    static let largestTransfer = mebibyte
    private static let threadLimit = 24
    /// The next request usually comes sooner than a sleeping thread could be woken.
    private static let spinTime = Duration.microseconds(sysconf(Int32(_SC_NPROCESSORS_ONLN)) > 1 ? 50 : 0)

    private let monitor = Monitor()
    private let leader = Atomic<pthread_t>(0)
    private var serve: (@Sendable (UnsafeMutableRawBufferPointer) -> Void)?
    private var channel: Int32 = -1
    /// The thread that rested least is last. Waking that one leaves the others' buffers untouched.
    private var resting: [Condition] = []
    private var threadCount = 0
    private var isOver = false

    /// Serves requests until the kernel ends the connection or ``stop()`` is called.
    func run(on channel: Int32, serve: @escaping @Sendable (UnsafeMutableRawBufferPointer) -> Void) throws(VolumeError)
    {
        _ = fcntl(channel, F_SETFL, fcntl(channel, F_GETFL) | O_NONBLOCK)
        monitor.lock()
        defer { monitor.unlock() }
        (self.channel, self.serve) = (channel, serve)
        try addThread()
        while !isOver { monitor.wait() }
    }

    func stop() {
        monitor.withLock {
            isOver = true
            monitor.wakeAll()
        }
    }

    /// To be called on any thread before it waits for something slow.
    func willWait() {
        guard leader.load(ordering: .relaxed) == pthread_self() else { return }
        monitor.withLock {
            leader.store(0, ordering: .relaxed)
            // If no thread can be had, the first to finish its request takes the lead.
            if let next = resting.popLast() {
                next.wakeOne()
            } else if threadCount < Self.threadLimit {
                try? addThread()
            }
        }
    }

    private func addThread() throws(VolumeError) {
        _ = try SystemThread(name: "request") { self.work() }
        threadCount += 1
    }

    private func work() {
        let buffer = AlignedBuffer(count: Self.largestTransfer + 2 * AlignedBuffer.alignment)
        defer { withExtendedLifetime(buffer) {} }
        let turn = Condition()
        while let serve = takeLead(waitingOn: turn) {
            while leader.load(ordering: .relaxed) == pthread_self() {
                guard let count = receive(into: buffer.bytes) else { return stop() }
                serve(buffer.bytes.part(from: 0, count: count))
            }
        }
    }

    private func takeLead(waitingOn turn: Condition) -> (@Sendable (UnsafeMutableRawBufferPointer) -> Void)? {
        monitor.withLock {
            while leader.load(ordering: .relaxed) != 0 {
                resting.append(turn)
                monitor.wait(for: turn)
                resting.removeAll { $0 === turn }
            }
            leader.store(pthread_self(), ordering: .relaxed)
            return isOver ? nil : serve
        }
    }

    /// Nil once the file system has been unmounted.
    private func receive(into buffer: UnsafeMutableRawBufferPointer) -> Int? {
        let patience = Uptime.now + Self.spinTime
        while true {
            let count = read(channel, buffer.baseAddress, buffer.count)
            if count > 0 { return count }
            // ENOENT stands for a request that was withdrawn.
            guard count < 0, [EAGAIN, EINTR, ENOENT].contains(errno) else { return nil }
            if Uptime.now >= patience {
                var event = pollfd(fd: channel, events: Int16(POLLIN), revents: 0)
                poll(&event, 1, -1)
            }
        }
    }
}
