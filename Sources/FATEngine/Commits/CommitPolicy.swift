import FATDisk
import FATSupport

/// How commits suit what the volume lies on. The engine asks this, and knows nothing of images or boards.
///
/// The defaults are a stick's, and each other kind says only how it differs.
package struct CommitPolicy {
    /// The volume is marked clean this long after the last change.
    var rest = Duration.milliseconds(800)
    /// A sync marks it clean too.
    var syncSettles = false
    /// So does the end of each change, on a mount whose end nobody waits for.
    var changeSettles = false
    /// The phases after which the device is flushed.
    var barriers = Phase.allCases
    /// A stick is quicker if small files join up.
    var padsClusters = true
    /// A free count that rests on the volume's own hint is verified, and stored again, when there is time.
    var recountsLater = true
    /// So much of the FAT or bitmap is read in no time.
    var quickLedgerSize = mebibyte
    /// Only for a device that acts on what it is sent, and stores none of it.
    var gate: (any Gate)?

    /// The device on which the volume's structures are to lie, if that is not the real one.
    package var structuresDevice: (any BlockDevice)? { gate?.device }

    /// A device that stores nothing has no use for a note, keeps no deleted file, and has no cluster to try again.
    var keepsWrites: Bool { gate == nil }

    package static var stick: Self { Self() }

    /// An image may be copied the moment that it is unmounted. Its host's cache keeps the order of writes for as long as
    /// that has power, so only those flushes are needed that keep files whole.
    package static func image(trustingHost: Bool) -> Self {
        Self(
            changeSettles: true, barriers: trustingHost ? [] : stick.barriers.filter { $0 != .warn && $0 != .conclude },
            padsClusters: false, quickLedgerSize: 32 * mebibyte)
    }
}

/// Holds file data back from a device that must get each sector once, and in order.
protocol Gate: AnyObject {
    /// What structures are written to.
    var device: any BlockDevice { get }
    /// What file data is written to.
    var intake: any BlockDevice { get }
    var heldByteCount: Int { get }
    /// The device has gone, and had all that it needed.
    var hasLeft: Bool { get }

    /// No commit is to go out yet. The lock is held.
    func holdsBack(_ changes: Changes) -> Bool
    /// Where the data lies that may go with a commit of `changes`, or else ahead of it. The lock is held.
    func places(of changes: Changes, areFinal: Bool) -> [Range<Int>]

    func send(_ places: [Range<Int>]) throws(VolumeError)
    /// Drops data that is no file's any more.
    func abandon(_ place: Range<Int>)
}
