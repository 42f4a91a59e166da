import FATSupport
import Glibc
import Synchronization

/// Takes requests from the kernel, on as many threads as it takes to keep one listening.
///
/// One thread leads: it reads a request and serves it itself, which spares most requests a change of thread.
/// When it is about to wait for the device, it hands the lead to another. The number of threads can be limited
/// because none of them waits for a request that is yet to be read: what might is left to ``Errands``.
final class RequestLoop: @unchecked Sendable {
    static let largestTransfer = mebibyte
    private static let threadLimit = 24

    private let monitor = Monitor()
    private let leader = Atomic<pthread_t>(0)
    /// These two are set before the first thread starts.
    private var serve: @Sendable (UnsafeMutableRawBufferPointer) -> Void = { _ in }
    private var channel: Int32 = -1
    /// The thread that rested least is last. Waking that one leaves the others' buffers untouched.
    private var resting: [Condition] = []
    private var threadCount = 0
    private var isOver = false
    /// Only the leader uses these.
    private var spin = Spin()
    private var keepsLead = false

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
        guard isLeader, !keepsLead else { return }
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

    /// Sees to it that no other request is read until the caller's is done. False if it is too late for that.
    func keepLead() -> Bool {
        guard isLeader else { return false }
        keepsLead = true
        return true
    }

    /// Whether the caller's request is the only one that is being served.
    var isAlone: Bool { isLeader && monitor.withLock { resting.count == threadCount - 1 } }

    private var isLeader: Bool { leader.load(ordering: .relaxed) == pthread_self() }

    private func addThread() throws(VolumeError) {
        _ = try SystemThread(name: "request") { self.work() }
        threadCount += 1
    }

    private func work() {
        let buffer = AlignedBuffer(count: Self.largestTransfer + 2 * AlignedBuffer.alignment)
        defer { withExtendedLifetime(buffer) {} }
        let (turn, serve) = (Condition(), serve)
        while takeLead(waitingOn: turn) {
            while isLeader {
                keepsLead = false
                guard let count = receive(into: buffer.bytes) else { return stop() }
                serve(buffer.bytes.part(from: 0, count: count))
            }
        }
    }

    /// False once serving is over.
    private func takeLead(waitingOn turn: Condition) -> Bool {
        monitor.withLock {
            while leader.load(ordering: .relaxed) != 0 {
                resting.append(turn)
                monitor.wait(for: turn)
                resting.removeAll { $0 === turn }
            }
            leader.store(pthread_self(), ordering: .relaxed)
            return !isOver
        }
    }

    /// Nil once the file system has been unmounted.
    private func receive(into buffer: UnsafeMutableRawBufferPointer) -> Int? {
        var spinStart: Uptime?
        var hasSlept = false
        while true {
            let count = read(channel, buffer.baseAddress, buffer.count)
            if count > 0 {
                if spinStart != nil { spin.note(success: !hasSlept) }
                return count
            }
            // ENOENT stands for a request that was withdrawn.
            guard count < 0, errno == EAGAIN || errno == EINTR || errno == ENOENT else { return nil }
            if !hasSlept, spinStart == nil { spinStart = spin.begin() }
            if hasSlept || spinStart.map({ .now - $0 >= Spin.time }) ?? true {
                hasSlept = true
                Stream(channel).wait(for: POLLIN)
            }
        }
    }
}

/// Decides whether to look for the next request for a moment before sleeping.
///
/// It usually comes sooner than a sleeping thread could be woken. But on a busy machine the program that would
/// send it may be waiting for this very processor, so looking is given up for a while when it keeps failing.
private struct Spin {
    static let time = Duration.microseconds(50)
    private static let toleratedFailures = 4

    private var failures = 0
    private var turnsToSkip = 0

    /// When looking starts, or nil to sleep at once.
    mutating func begin() -> Uptime? {
        guard turnsToSkip > 0 else { return .now }
        turnsToSkip -= 1
        return nil
    }

    mutating func note(success: Bool) {
        failures = success ? 0 : min(failures + 1, Self.toleratedFailures + 6)
        if failures > Self.toleratedFailures { turnsToSkip = 1 << (failures - Self.toleratedFailures) }
    }
}
