import FATEngine
import FATSupport
import Glibc

/// A driver's way to its ``Herald``.
final class Alerts: Sendable {
    private let state = Locked<(raised: [Trouble], herald: MessagePort?)>(([], nil))

    /// Never waits: each trouble is sent once, and the socket has room for them all.
    func raise(_ trouble: Trouble) {
        state.withLock {
            guard !$0.raised.contains(trouble) else { return }
            $0.raised.append(trouble)
            $0.herald?.send(Message(words: [trouble.rawValue]))
        }
    }

    /// Also sends what was raised while the volume was being opened.
    func connect(to socket: Descriptor?) {
        state.withLock {
            $0.herald = socket.map(MessagePort.init)
            for trouble in $0.raised { $0.herald?.send(Message(words: [trouble.rawValue])) }
        }
    }

    /// For a process that is about to end, upon which systemd kills its herald.
    func awaitDelivery() {
        guard let socket = state.withLock({ $0.raised.isEmpty ? nil : $0.herald?.socket }) else { return }
        shutdown(socket.number, Int32(SHUT_WR))
        _ = socket.isReady(withinMilliseconds: Herald.patience * 1000)
    }
}
