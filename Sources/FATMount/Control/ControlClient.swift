import FATSupport
import Glibc

// A command's end of the channel to a driver.
extension ActiveMount {
    /// Reports from the driver: the first at once, then several a second up to the final one.
    package func reports() throws(VolumeError) -> some Sequence<Report> { try ask(.reports, for: Report.self) }

    /// The driver's operations as they happen, until it is unmounted.
    package func trace() throws(VolumeError) -> some Sequence<TraceMessage> { try ask(.trace, for: TraceMessage.self) }

    /// Nil if the driver does not say.
    var terms: MountTerms? { try? ask(.terms, for: MountTerms.self).next() }

    /// Whether the driver says that the automount service has started it.
    package var isAutomatic: Bool { terms?.isAutomatic == true }

    /// Whether the driver finds its own card in the reader, as it left it.
    package var hasItsCard: Bool { (try? ask(.presence, for: Bool.self))?.next() == true }

    private func ask<Message: Decodable>(_ query: Query, for type: Message.Type) throws(VolumeError) -> AnyIterator<
        Message
    > {
        let connection = ControlAddress.connect(to: self)
        // Its device number may be another volume's by now.
        guard !views.isEmpty else { throw VolumeError(ENOENT, "\(mountPoint.printable) has just been unmounted") }
        if let (address, socket) = connection, !address.isDeserted {
            let channel = Channel(socket, to: address)
            var first = channel.send(query) ? channel.receive(type) : nil
            if first != nil { return AnyIterator { first.take() ?? channel.receive(type) } }
            guard getuid() == 0 || getuid() == owner else {
                throw VolumeError(EACCES, "only root and the owner of \(mountPoint.printable) may ask its driver")
            }
        }
        throw VolumeError(
            ENOTCONN, "the driver of \(mountPoint.printable) does not answer",
            remedy: "If it has died, unmount the folder and mount the volume again, which mends it.")
    }
}
