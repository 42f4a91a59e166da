import FATDisk
import FATFormat
import FATSupport

/// How a ``LiveVolume`` behaves, and all that it needs of the outside world besides the device.
package struct VolumeOptions: Sendable {
    package static let cacheSizes = 4 * mebibyte...64 * gibibyte

    package var isReadOnly = false
    /// A read-only volume shows what mending would leave, which takes a walk over all its folders.
    package var mendsView = true
    /// The device is an image file that is mounted.
    package var isImage = false
    /// Every operation is durable when it returns.
    package var isSynchronous = false
    /// An image's commits are not flushed unasked, so they keep their order only while its host has power.
    package var trustsHost = false
    /// Without this, where a commit ends depends only on the operations, and so do the volume's bytes.
    package var commitsByTheClock = true
    package var board = Board.Choice.never
    /// Freed clusters are discarded.
    package var discards = false
    /// Nothing stays of what is removed, replaced or cut off. A file that shares its clusters is therefore refused that.
    package var wipes = false
    /// New files keep out of the clusters and records of deleted ones for as long as they can.
    var sparesDeleted = true
    /// Finding damage makes the volume read-only.
    package var stopsAtDamage = true
    /// Shared evenly by file data and the volume's own structures.
    package var cacheSize = 32 * mebibyte
    /// Beyond so many nodes in memory, a file that is merely held is read from its record again when it is used.
    package var awakeNodeLimit = 32_768
    /// So many nodes that nobody holds are kept, so that a file which has moved keeps its id.
    package var awayNodeLimit = 65_536
    package var codePage = CodePage.standard
    package var shortNames = ShortNameStyle.mixed
    package var zone = Zone.local
    /// A file that holds a ``SymbolicLink`` counts as one, and such files can be made.
    package var storesLinks = false
    /// Names are taken and given in their shown form.
    package var mapping = NameMapping.plain

    package var now: @Sendable () -> Timestamp = { .now }
    /// Takes a sentence for the system's log. It must not call back into the volume.
    package var log: @Sendable (String) -> Void = { _ in }
    /// Called when there is something to tell the owner, perhaps again. It must not call back into the volume.
    package var alert: @Sendable (Trouble) -> Void = { _ in }
    /// The device, if it is such a one.
    package var card: ResumingDevice?
    /// Called on a thread that is about to wait for the device. It must not call back into the volume.
    package var willWait: @Sendable () -> Void = {}
    /// Flushes the device after a phase of a commit. Tests leave phases out, to show that each flush is needed.
    package var barrier: @Sendable (any BlockDevice, Phase) throws(VolumeError) -> Void = {
        device, _ throws(VolumeError) in
        try device.flush()
    }

    package init() {}

    /// To be called without the lock, before cached file data is relied on.
    func catchUpWithCard() { card?.catchUp(willWait: willWait) }

    /// For a look at what is on the device now, with no writing and no mending.
    package static func peeking(in codePage: CodePage) -> Self {
        var options = Self()
        (options.isReadOnly, options.mendsView, options.codePage) = (true, false, codePage)
        return options
    }
}
