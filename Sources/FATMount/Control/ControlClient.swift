import FATSupport
import Glibc

// A command's end of the channel to a driver.
extension ActiveMount {
    /// Reports from the driver: the first at once, then several a second up to the final one.
    package func reports() throws(VolumeError) -> some Sequence<Report> { try ask(.reports, for: Report.self) }

    /// The driver's operations as they happen, until it is unmounted.
    package func trace() throws(VolumeError) -> some Sequence<TraceMessage> { try ask(.trace, for: TraceMessage.self) }

    /// Whether the driver finds its own card in the reader, as it left it.
    package var hasItsCard: Bool { (try? ask(.presence, for: Bool.self))?.next() == true }

    private func ask<Message: Decodable>(_ query: Query, for type: Message.Type) throws(VolumeError) -> AnyIterator<
        Message
    > {
        let prefix = "@" + Channel.namePrefix(for: self)
        let words = (SystemFiles.text(at: "/proc/net/unix") ?? "").split { $0 == " " || $0 == "\n" }
        var wasRefused = false
        for name in Set(words.filter { $0.hasPrefix(prefix) }) {
            guard let socket = try? Channel.socket(named: String(name.dropFirst()), { connect($0, $1, $2) }) else {
                continue
            }
            let channel = Channel(socket)
            guard socket.peer == owner || socket.peer == 0 else { continue }
            var first = channel.send(query) ? channel.receive(type) : nil
            if first != nil { return AnyIterator { first.take() ?? channel.receive(type) } }
            wasRefused = true
        }
        if wasRefused, getuid() != 0, getuid() != owner {
            throw VolumeError(EACCES, "only root and the owner of \(mountPoint.printable) may ask its driver")
        }
        throw VolumeError(
            ENOTCONN, "the driver of \(mountPoint.printable) does not answer",
            remedy: "If it has died, unmount the folder and mount the volume again, which mends it.")
    }
}
