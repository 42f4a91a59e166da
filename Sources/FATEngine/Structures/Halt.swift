import FATSupport

/// Why work on a volume's structures stopped: it failed, or it has to wait and then start over.
///
/// A wait cannot reach a caller of the engine, since only an ``OperationRunner`` turns this into a `VolumeError`.
package enum Halt: Error {
    /// What an operation waits for.
    package enum Wait {
        /// Sectors that the cache lacks.
        case sectors(SectorCache.Miss)
        /// The end of the current commit, so that this operation lands strictly after it.
        case seal
        /// Everything so far to be on the device.
        case commit
        /// Another thread to finish with a file.
        case otherThread
    }

    case failure(VolumeError)
    case wait(Wait)

    package init(kind: VolumeError.Kind, _ context: String? = nil, remedy: String? = nil) {
        self = .failure(VolumeError(kind: kind, context, remedy: remedy))
    }
    package static func damaged(_ finding: String) -> Self { .failure(.damaged(finding)) }

    /// For code that can get around a failure. A wait goes on to whoever runs the operation.
    package func failureUnlessWaiting() throws(Halt) -> VolumeError {
        guard case .failure(let error) = self else { throw self }
        return error
    }
}

/// Calls something that can fail but never waits, from where a wait is possible.
package func halting<Value>(_ call: @autoclosure () throws(VolumeError) -> Value) throws(Halt) -> Value {
    do { return try call() } catch { throw .failure(error) }
}

/// Runs work on structures whose cache reads for itself, and which therefore has nothing to wait for.
package func withoutWaiting<Value>(_ work: () throws(Halt) -> Value) throws(VolumeError) -> Value {
    do { return try work() } catch {
        guard case .failure(let failure) = error else { preconditionFailure("nobody is there to end this wait") }
        throw failure
    }
}
