import FATDisk
import FATEngine
import FATFormat
import FATUpkeep

/// What is known of a partition before it is formatted. Firmware goes by its type, and fstab by its label.
struct Predecessor {
    private(set) var format: VolumeFormat?
    private(set) var label: String?

    /// A reproducible build must not depend on what its last run left, so it goes by the table alone.
    init(on device: any BlockDevice, type: PartitionType?, codePage: CodePage, isReproducible: Bool) {
        format = type?.isFAT32 == true ? .fat32 : nil
        guard !isReproducible, (try? DeviceContent(of: device)) == .volume else { return }
        // The table may have been changed since the volume was made.
        if let old = (try? Layout(probing: device))?.format, old != .exfat || type?.promisesFAT != true { format = old }
        var options = VolumeOptions.peeking(in: codePage)
        options.log = { _ in }
        label = try? LiveVolume(device: device, options: options).label()
    }
}
