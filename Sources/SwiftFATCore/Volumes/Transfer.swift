import FATEngine
import FATSupport
import FATUpkeep
import Glibc

/// One copy between an open volume and this machine: it chooses the source, the sink and the policy for a ``Copier``.
struct Transfer {
    let volume: Volume
    let options: CopyOptions
    let meter: Meter

    func copyIn(_ sources: [String], to path: String, through walk: PathWalk) throws(VolumeError) -> CopyReport {
        if options.verifies, volume.engine.board?.takesFirmware == true {
            throw VolumeError(
                kind: .unsupported, "this board does not give back what it is sent, so no copy can be verified")
        }
        let exclusions = Exclusions(options.excluded)
        let source = HostSource(
            keepingLinks: volume.engine.storesLinks, image: volume.image, excluding: exclusions,
            cancellation: meter.cancellation)
        let isFolder = sources.first.flatMap(SystemFiles.status)?.isFolder == true
        let named = try sources.map(source.entry).compactMap(\.self)
        if options.makesParents {
            try source.problems.requireNone()
            try walk.makeFolders(sources.count > 1 || path.hasSuffix("/") ? path : path.pathBeforeName)
        }
        let (sink, name) = try VolumeSink.at(path, of: volume, receiving: sources.count, isFolder: isFolder)
        let isWhole = name == nil && named.contains(where: \.meansContent)
        let entries = named.arriving(as: name)
        let policy = CopyPolicy(existing: .replace, verifies: options.verifies, updates: options.updates)
        let copier = Copier(from: source, to: sink, policy, meter: meter)
        var pruner = Pruner(volume, sparing: exclusions, cancellation: meter.cancellation)
        let outcome = Result { () throws(VolumeError) in
            _ = try copier.copy(entries)
            guard options.deletes else { return }
            try pruner.prune(sink.path, to: entries, isWhole: isWhole)
            try sink.flush()
        }
        var report = copier.report
        report.removed = pruner.removedCount
        options.conclusion?(report)
        return try outcome.map { report }.get()
    }

    func copyOut(_ paths: [String], to destination: String) throws(VolumeError) -> CopyReport {
        if volume.engine.storesLinks { try HostSink.requireNoLink(at: destination) }
        let source = VolumeSource(volume, excluding: Exclusions(options.excluded), cancellation: meter.cancellation)
        if paths.count == 1, let old = SystemFiles.status(of: destination), !old.isFolder, !old.isRegularFile {
            guard !options.verifies else {
                throw VolumeError(EINVAL, "only a copy in a file can be verified").about(destination.printable)
            }
            let device = try Descriptor.writing(to: destination, old, unless: meter.cancellation)
            defer { withExtendedLifetime(device) {} }
            try source.pour(paths[0], into: Stream(device.number), meter: meter)
            options.conclusion?(CopyReport(copied: 1))
            return CopyReport(copied: 1)
        }
        let entries = try paths.map(source.entry).compactMap(\.self)
        let (sink, name) = try HostSink.at(
            destination, receiving: paths.count, isFolder: entries.first?.content != nil, image: volume.image)
        var policy = CopyPolicy.salvaging(options.existing)
        policy.verifies = options.verifies
        let copier = Copier(from: source, to: sink, policy, meter: meter)
        copier.ownsTop = name == nil
        defer { options.conclusion?(copier.report) }
        _ = try copier.copy(entries.arriving(as: name))
        return copier.report
    }
}
