import Glibc

/// Another process of ours, which still has the rights that this one has given up, and uses them on a few paths.
///
/// Only a confined command has one. See docs/security.md.
package final class Porter: Sendable {
    /// Each concerns one path.
    package enum Errand: String {
        case open, resolve, remove, makeDurableFolder
        case findLocker, rereadPartitions, resizePartition
        case lockLink, connect
        case publish, becomeFolder
    }

    /// The one for media, undo files and the files that are to be read. It is set before any thread starts.
    package nonisolated(unsafe) static var current: Porter?

    /// Nil unless the system call that has just failed was refused for lack of rights.
    package static var afterRefusal: Porter? { errno == EACCES ? current : nil }

    private let port: Locked<MessagePort>
    private let process: pid_t

    package init(_ process: pid_t, at port: MessagePort) { (self.process, self.port) = (process, Locked(port)) }

    /// A failure is left in `errno` too.
    @discardableResult
    package func ask(_ errand: Errand, _ path: String, _ details: any LosslessStringConvertible...) throws(VolumeError)
        -> Message
    {
        do {
            return try port.withLock { port throws(VolumeError) in
                port.send(Message(words: [errand.rawValue, path] + details.map(\.description)))
                return try port.awaitAnswer(from: "the process that opens files for this one")
            }
        } catch {
            errno = error.errno
            throw error
        }
    }

    /// For an errand whose answer is an open file.
    package func fetch(_ errand: Errand, _ path: String, flags: Int32 = 0) throws(VolumeError) -> Descriptor {
        guard let file = try ask(errand, path, flags).file else { throw VolumeError(EMFILE) }
        return file
    }

    /// Returns once it has tidied up and gone.
    package func dismiss() {
        _ = port.withLock { shutdown($0.socket.number, Int32(SHUT_RDWR)) }
        _ = retryingInterrupts { waitpid(process, nil, 0) }
    }
}
