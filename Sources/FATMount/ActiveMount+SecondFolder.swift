import FATDisk
import FATSupport
import Glibc

extension ActiveMount {
    /// The fuseblk mount of `source`, or of a partition of it, if that is why a claim was refused.
    package init?(of source: String, behind refusal: VolumeError) {
        guard refusal.errno == EBUSY, let folder = refusal.mountPoint,
            let disk = BlockNode(SystemFiles.status(of: source)),
            case let devices = ([disk] + disk.partitions).map(\.number),
            let mount = Self.all.last(where: { $0.entry.isOn(folder) && devices.contains($0.entry.device) })
        else { return nil }
        self = mount
    }

    /// Shows the volume on another folder too, served by the same driver. This takes root.
    ///
    /// The kernel finds a fuseblk file system by its device, as it does those of its own drivers. So unlike a bind
    /// mount, this shows the root even if the first is covered, and shares no later mounts with that.
    package func show(at site: some MountSite, options: MountOptions) throws(VolumeError) {
        let subject = "\(entry.source.printable) on \(mountPoint.printable)"
        guard options.volume.isReadOnly == entry.isReadOnly else {
            throw VolumeError(
                EBUSY,
                "it is mounted \(entry.isReadOnly ? "read-only" : "for writing"), and a second folder must be too",
                remedy: "Unmount it first."
            ).about(subject)
        }
        guard let terms else {
            throw VolumeError(EBUSY, "its driver does not answer", remedy: "Unmount it first.").about(subject)
        }
        do { try terms.requireToSuit(options) } catch { throw error.about(subject) }
        let flags = (entry.isReadOnly ? UInt(MS_RDONLY) : 0) | options.mountFlags(over: entry.options)
        let labels = options.kernelOptions.filter { $0.prefix { $0 != "=" }.hasSuffix("context") }
        try site.withFolder { folder throws(VolumeError) in
            // With no connection among the options, the kernel cannot make a new file system if ours has just gone.
            guard mount(entry.source, folder, entry.type, flags, labels.joined(separator: ",")) != 0 else { return }
            guard errno == EBUSY else {
                throw .system(
                    "cannot mount on \(folder.printable)",
                    remedy: [EINVAL: "On an old kernel, use `mount --bind`."][errno])
            }
            throw VolumeError(EBUSY, "\(entry.source.printable) is mounted on \(folder.printable) already")
        }
    }
}
