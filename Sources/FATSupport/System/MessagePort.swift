import CFATLinux
import Glibc

/// What passes between a confined process and a privileged one: a few words, and perhaps an open file.
package struct Message {
    package var words: [String]
    package var file: Descriptor?

    package init(words: [String] = [], file: Descriptor? = nil) { (self.words, self.file) = (words, file) }

    /// A word that is missing is empty.
    package subscript(index: Int) -> String { words.indices.contains(index) ? words[index] : "" }
}

/// One end of a connection between two of our processes.
package struct MessagePort: Sendable {
    private static let longestMessage = 16 * kibibyte
    /// No UTF-8 has this byte. It comes before each word.
    private static let separator: UInt8 = 0xFF

    package let socket: Descriptor

    package init(socket: Descriptor) { self.socket = socket }

    /// False if the other end has gone.
    @discardableResult
    package func send(_ message: Message) -> Bool {
        let bytes = message.words.flatMap { [Self.separator] + $0.utf8 }
        let length = min(bytes.count, Self.longestMessage)
        return withExtendedLifetime(message) {
            retryingInterrupts { linux_send_with_file(socket.number, bytes, length, message.file?.number ?? -1) } > 0
        }
    }

    /// Nil if the other end has gone.
    package func receive() -> Message? {
        var (bytes, file): ([UInt8], Int32) = ([UInt8](zeros: Self.longestMessage), -1)
        let length = retryingInterrupts { linux_receive_with_file(socket.number, &bytes, Self.longestMessage, &file) }
        let descriptor = file < 0 ? nil : Descriptor(owning: file)
        guard length > 0 else { return nil }
        let words = bytes[1..<length].split(separator: Self.separator, omittingEmptySubsequences: false)
        return Message(words: words.map { String(decoding: $0, as: UTF8.self) }, file: descriptor)
    }

    /// Sends what `work` returns or throws, for ``awaitAnswer(from:)``.
    package func answer(with work: () throws(VolumeError) -> Message) {
        do {
            let answer = try work()
            send(Message(words: ["done"] + answer.words, file: answer.file))
        } catch {
            send(Message(words: ["failed"] + error.words))
        }
    }

    package func awaitAnswer(from sender: String) throws(VolumeError) -> Message {
        guard var answer = receive() else { throw VolumeError(EIO, "\(sender) has ended without an answer") }
        guard answer.words.removeFirst() == "done" else { throw VolumeError(answer) }
        return answer
    }
}

extension VolumeError {
    package var words: [String] { ["\(errno)", context, forCommands.remedy ?? ""] }

    /// The sender of these ``words`` may have been taken over, so they are made harmless here.
    package init(_ message: Message) {
        self.init(
            Int32(message[0]) ?? EIO, message[1].printable, remedy: message[2].isEmpty ? nil : message[2].printable)
    }
}
