import FATEngine
import FATSupport

/// When a change goes to the device although nobody has asked for that.
struct Durability {
    let volume: LiveVolume
    /// `umount` will not wait for us. So a file is put on the device when it is closed, and any other change at once.
    let waitsForDevice: Bool
    let commitsOnClose: Bool

    /// Whether a change of names is answered only after its commit, which may fail.
    var awaitsCommits: Bool { waitsForDevice || volume.isSynchronous }

    /// For a change that no `close` follows.
    func finishChange() throws(VolumeError) { if waitsForDevice { try volume.finishChange() } }

    func finishWriting() throws(VolumeError) { try waitsForDevice ? volume.finishChange() : volume.confirmWrites() }
}
