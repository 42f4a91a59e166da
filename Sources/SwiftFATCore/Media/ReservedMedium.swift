import FATDisk
import FATLink
import FATSupport
import FATUpkeep

/// A medium that is open and claimed, although this process has read no byte of it.
///
/// This is ``MediumOpener/open(_:for:)`` in two halves, so that a driver can give up its privileges between them.
package struct ReservedMedium: Sendable {
    /// Runs a search of a device somewhere else, and returns what that found.
    package typealias Scouting =
        @Sendable (any BlockDevice, () throws(VolumeError) -> VolumeLocation) throws(VolumeError)
        -> VolumeLocation

    private let givenName: String
    private let opener: MediumOpener
    private var line: LinkLine?

    package init(_ medium: Medium, for purpose: MediumOpener.Purpose, scouting: @escaping Scouting) throws(VolumeError)
    {
        givenName = medium.name
        (opener, line) = try concerning(medium.name) { () throws(VolumeError) in
            let whole = try MediumOpener(medium, for: purpose)
            let opener = try whole.finding { [isFile = whole.file != nil] device throws(VolumeError) in
                // A link is claimed whole, so its search waits for `enter`.
                guard isFile else { return try medium.locate(on: device) }
                return try scouting(device) { () throws(VolumeError) in try medium.locate(on: device) }
            }
            try opener.acquire()
            return (opener, try opener.port?.dial())
        }
    }

    /// Nil for a link.
    package var file: DeviceFile? { opener.file }

    /// Such a volume is only read.
    package var isTableLost: Bool { opener.part?.isTableLost == true }

    /// A fuseblk mount may take the block device, without keeping anyone from another volume.
    package var mayBeTakenByKernel: Bool {
        file?.isImage == false && opener.part?.isOnlyVolume == true
            && (file?.hold?.opening != nil || !Claim.isHeldExclusively(device: name))
    }

    /// As the mount table shows it.
    package var name: String { opener.name }

    /// How a link's socket is connected again. Nil for any other medium.
    package var redial: (@Sendable () throws(VolumeError) -> Descriptor)? {
        get { line?.redial }
        set { line?.redial = newValue }
    }

    /// This needs no privilege, and opens nothing.
    package func enter() throws(VolumeError) -> ClaimedDevice {
        try concerning(givenName) { () throws(VolumeError) in try opener.enter(over: line) }
    }
}
