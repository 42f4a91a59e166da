import FATSupport

/// A command that calls the library's public API, which starts threads. One that forks cannot be of this kind.
protocol AsyncCommand: Command, SendableMetatype {
    static func perform(_ call: Invocation) async throws(VolumeError) -> ExitStatus
}

extension AsyncCommand {
    static func run(_ call: Invocation) throws(VolumeError) -> ExitStatus {
        let (outcome, done) = (Locked<Result<ExitStatus, VolumeError>>(.success(.success)), try WakeEvent())
        Task {
            do throws(VolumeError) {
                let status = try await perform(call)
                outcome.withLock { $0 = .success(status) }
            } catch {
                outcome.withLock { $0 = .failure(error) }
            }
            done.signal()
        }
        while done.wait() != .signalled {}
        return try outcome.withLock { $0 }.get()
    }
}
