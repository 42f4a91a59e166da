import FATDisk
import FATSupport
import Glibc

/// One program's place among those that take turns with a medium.
///
/// A turn is a ``Volume``, opened afresh with empty caches. A holder that is killed ends its turn at once, and the next
/// one mends what it left. A mount never yields, so asking for a mounted medium fails with ``VolumeError/mountPoint``.
public actor SharedVolume {
    /// Where a program stands.
    public enum State: String, Codable, Sendable {
        /// It neither has the medium nor wants it.
        case inactive
        /// It is asking.
        case pending
        /// It has the medium.
        case using
        /// It asked, and another has the medium. Once that one lets go, the state is `inactive` again.
        case busy
        /// It is queued for the medium.
        case waiting
        /// The medium could not be opened, or has failed. Asking again starts afresh.
        case invalid
    }

    /// What can be observed of a ``SharedVolume``.
    public struct Status: Hashable, Sendable {
        /// Where this program stands.
        public let state: State
        /// This program has the medium, and another is waiting for it.
        public let isWanted: Bool
    }

    /// Locks send no word when they change, so they are looked at this often.
    private static let watchInterval = Duration.milliseconds(25)
    /// How long a newcomer stands back for those who are already waiting. One of them may have been suspended.
    private static let courtesy = Duration.milliseconds(50)

    /// The status at this moment.
    public private(set) var status = Status(state: .inactive, isWanted: false)

    private let medium: Medium
    private let options: Volume.Options
    private let observers = Broadcast<Void, Status>()
    private var volume: Volume?
    private var watcher: Task<Void, Never>?

    /// Touches nothing yet.
    public init(_ medium: some MediumConvertible, options: Volume.Options = Volume.Options()) {
        self.medium = medium.asMedium
        self.options = options
    }

    deinit { watcher?.cancel() }

    /// The status now, and then each change.
    public func updates() -> AsyncStream<Status> { observers.stream(for: (), startingWith: status) }

    /// Takes a turn if the medium is free. Otherwise it returns nil, and the state is `busy`.
    public func request() async throws(VolumeError) -> Volume? { try await takeTurn(queuing: false) }

    /// Takes a turn, waiting for as long as it takes, or until the task is cancelled.
    public func acquire() async throws(VolumeError) -> Volume {
        guard let volume = try await takeTurn(queuing: true) else { throw .cancelled }
        return volume
    }

    /// Ends the turn, if there is one: it closes the volume, which stores everything, and lets the next program in.
    /// It throws if any of the turn's changes were lost.
    public func yield() async throws(VolumeError) {
        guard let volume else { return }
        let outcome = await Result(awaiting: volume.close)
        if volume === self.volume { endTurn(as: (try? outcome.get()) == nil ? .invalid : .inactive) }
        try outcome.get()
    }

    /// Waits for a turn, runs `body`, and yields whatever happens.
    public nonisolated(nonsending) func withTurn<Value>(
        _ body: nonisolated(nonsending) (Volume) async throws -> Value
    ) async throws -> Value {
        let volume = try await acquire()
        return try await running({ try await body(volume) }, then: { try await self.yield() })
    }

    private func takeTurn(queuing: Bool) async throws(VolumeError) -> Volume? {
        if volume?.isClosed == true { try? await yield() }
        guard volume == nil, status.state != .pending, status.state != .waiting else {
            throw VolumeError(
                EALREADY, "this SharedVolume has a turn or is asking for one", remedy: "Give each task its own.")
        }
        endTurn(as: .pending)
        var contested: Claim?
        do throws(VolumeError) {
            let opener = try await medium.perform { [medium, options] _ throws(VolumeError) in
                try MediumOpener(medium, for: options.purpose).finding()
            }
            contested = opener.claim
            if try await !claim(opener.claim, queuing: false) {
                set(queuing ? .waiting : .busy)
                guard queuing else { return watch(opener.claim, volume: nil) }
                guard try await claim(opener.claim, queuing: true) else {
                    set(.inactive)
                    return nil
                }
            }
            let volume = try await medium.perform { [options] _ throws(VolumeError) in
                try Volume(on: opener.enter(), options: options)
            }
            self.volume = volume
            set(.using)
            return watch(opener.claim, volume: volume)
        } catch {
            set(error.errno == EBUSY ? .busy : .invalid)
            if error.errno == EBUSY, let contested { _ = watch(contested, volume: nil) }
            throw error
        }
    }

    /// False if another program has the claim, and we may not wait or have been cancelled. Throws if a mount has it.
    private func claim(_ claim: Claim, queuing: Bool) async throws(VolumeError) -> Bool {
        try await medium.perform { meter throws(VolumeError) in
            try Self.take(claim) { queuing && !meter.cancellation.isRequested }
        }
    }

    private static func take(_ claim: Claim, while isPatient: () -> Bool) throws(VolumeError) -> Bool {
        let deadline = Uptime.now + courtesy
        while .now < deadline, claim.isWanted, claim.holder == nil { usleep(1000) }
        var isMounted = false
        do {
            try claim.acquire { holder in
                if case .mount = holder { isMounted = true }
                return !isMounted && isPatient()
            }
            return true
        } catch {
            guard error.errno == EBUSY, !isMounted else { throw error }
            return false
        }
    }

    /// Keeps the status true while we use the medium, or while another does.
    private func watch(_ claim: Claim, volume: Volume?) -> Volume? {
        watcher = Task { [weak self] in
            while (try? await Task.sleep(for: Self.watchInterval)) != nil {
                let status = await blocking(in: .waiters) { Self.observe(claim, volume: volume) }
                await self?.adopt(status)
            }
        }
        return volume
    }

    private static func observe(_ claim: Claim, volume: Volume?) -> Status {
        guard let volume else { return Status(state: claim.holder == nil ? .inactive : .busy, isWanted: false) }
        if volume.engine.activity.failure != nil { return Status(state: .invalid, isWanted: false) }
        return volume.isClosed
            ? Status(state: .inactive, isWanted: false) : Status(state: .using, isWanted: claim.isWanted)
    }

    private func adopt(_ observed: Status) async {
        guard !Task.isCancelled else { return }
        guard observed.state == .inactive || observed.state == .invalid else {
            return set(observed.state, isWanted: observed.isWanted)
        }
        watcher?.cancel()
        // A failed volume must not keep others out. It stays ours, so that `yield` can tell of the loss.
        let ended = volume
        try? await ended?.close()
        if ended === volume { set(observed.state) }
    }

    private func endTurn(as state: State) {
        watcher?.cancel()
        (watcher, volume) = (nil, nil)
        set(state)
    }

    private func set(_ state: State, isWanted: Bool = false) {
        let new = Status(state: state, isWanted: isWanted)
        guard new != status else { return }
        status = new
        observers.send { new }
    }
}
