import FATSupport

/// The cache inside a card, from which a fake answers for flash that it lacks. Only further writes empty it.
final class CardCache {
    /// The largest that a verified copy sees through.
    static let size = 64 * mebibyte

    /// At first this may be what another program has written.
    var mayHoldFiles = true
    private let volume: Volume

    init(of volume: Volume) { self.volume = volume }

    func displace() throws(VolumeError) {
        guard mayHoldFiles, !volume.device.isImage, volume.engine.board == nil else { return }
        try volume.forgetData()
        try volume.engine.rewriteFreeSpace(Self.size)
        try volume.forgetData()
        mayHoldFiles = false
    }
}
