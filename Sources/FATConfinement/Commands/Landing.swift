import CFATLinux
import FATDisk
import FATSupport
import Glibc
import SwiftFATCore

/// Where a confined command saves.
///
/// Landlock allows a folder whole or not at all. So a command that is to make one name gets a ``Stage`` beside that,
/// and a second porter, who has no more rights than the command had, moves things from there to their place.
struct Landing {
    /// The output itself, or else the folder in which it will be made.
    let nearestPlace: String
    /// With links resolved. Nil if it is there, and stays.
    private let target: String?
    private let reach: Reach

    init(for output: String, in reach: Reach) {
        self.reach = reach
        if let old = SystemFiles.status(of: output), !old.isRegularFile {
            (nearestPlace, target) = (output, nil)
            return
        }
        var target = (SystemFiles.realPath(of: output) ?? output).withoutTrailingSlashes
        while target.lastPathName == "." { target = target.pathBeforeName.withoutTrailingSlashes }
        (nearestPlace, self.target) = (nearestHostPath(to: target.pathBeforeName), target)
    }

    /// Nil if nothing can be saved there, which the command then finds out for itself.
    func prepare(in confinement: inout Confinement) throws(VolumeError) -> (folder: Descriptor, porter: Porter?)? {
        guard let place = try? Descriptor(name: nearestPlace, flags: linux_o_path) else { return nil }
        guard let target, !isOnMedium(try place.status()) else {
            confinement.allow(writing: place)
            return (place, nil)
        }
        confinement.allow(reading: target)
        guard let keeper = try? StageKeeper(in: place, for: target, makingFolders: reach.makesOutputFolder) else {
            return nil
        }
        let porter = try Porter.start(keeping: [place, keeper.stage], serve: keeper.run, tidy: keeper.tidy)
        confinement.allow(writing: keeper.stage)
        Stage.current = Stage(keptBy: keeper, in: porter)
        return (keeper.stage, porter)
    }

    /// Even a stage could overwrite deleted files there.
    private func isOnMedium(_ place: stat) -> Bool {
        reach.media.contains { source, _ in
            guard let path = SystemFiles.realPath(of: source) else { return false }
            return Claim.mounts(of: path).contains { $0.isFAT && $0.device == DeviceNumber(place.st_dev) }
        }
    }
}
