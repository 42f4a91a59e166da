import FATDisk
import FATSupport
import TestSupport

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

/// A cut, then another system at work on whatever was in flux, then our mount. It tells what became of the files.
struct Round {
    enum Act: CaseIterable {
        case delete, deleteAndRecord, overwrite, append, record, freeLostChains, freeLostChainsAndRecord, fsck
    }

    /// What no order of writes can rule out.
    enum Mishap: String {
        case twinOverwritten = "lost: the other system freed one of two records, and used the clusters"
        case draftOverwritten = "lost: the other system freed a draft that had no record, and used the clusters"
        case savedByFsck = "kept under a name that fsck made up"
        case paddedByFsck = "kept, with zeros from fsck up to the end of its cluster"
        case needsRepair = "read-only until it was repaired"
    }

    private(set) var mishaps: [Mishap] = []
    private(set) var faults: [String] = []
    let hadTwins: Bool
    /// The records as the cut, the other system and our mount left them.
    private(set) var story: [String] = []

    private let act: Act
    private let promise: Promise
    private var device: any BlockDevice
    /// What the other system stored, and the files that it meant to change.
    private var (written, changed) = ([[UInt8]](), Set<Int>())
    /// Files whose clusters it freed without meaning to, and what it may cost them.
    private var endangered: [Int: Mishap] = [:]
    private var reusesClusters = false

    init(_ act: Act, on cut: any BlockDevice, promise: Promise, random: inout SeededRandom) throws {
        (self.act, self.promise, device) = (act, promise, cut)
        let camera = try Camera(on: cut)
        let items = try camera.items()
        let places = Dictionary(grouping: items, by: \.identity).mapValues {
            Set($0.map { $0.folder.offset(of: $0.slot) })
        }
        hadTwins = items.contains { $0.record.metadata.firstCluster != 0 && places[$0.identity]?.count != 1 }

        try tell()

        let inFlux = items.filter { item in
            promise.states.contains { $0.items[item.identity] != promise.states.first?.items[item.identity] }
        }
        let twins = inFlux.filter { places[$0.identity]?.count != 1 }
        let target = (twins.isEmpty ? inFlux.isEmpty ? items : inFlux : twins).randomElement(using: &random)
        let photo = random.bytes(1 + random.below(2000))
        switch (act, target) {
        case (.fsck, _): device = try cut.afterFsck()
        case (.freeLostChains, _), (.freeLostChainsAndRecord, _):
            try camera.freeLostChains()
            for identity in promise.states.first?.items.keys.filter({ places[$0] == nil }) ?? [] {
                endangered[identity] = .draftOverwritten
            }
        case (_, let item?) where item.record.metadata.isFolder:
            if try camera.add(photo, as: "PHOTO", to: camera.structures.slots(in: camera.extents(of: item))) {
                written.append(photo)
            }
        case (.record, let item?): if try camera.add(photo, as: "PHOTO", to: item.folder) { written.append(photo) }
        case (.append, let item?):
            // The old record of a file that is being shortened and moved may have lost its end already.
            guard try camera.structures.wholeChain(of: item.record.metadata) != nil else { break }
            written.append(try camera.data(of: item) + photo)
            changed.insert(item.identity)
            try camera.append(photo, to: item)
        case (.overwrite, let item?):
            written.append(photo)
            changed.insert(item.identity)
            try camera.overwrite(item, with: photo)
        case (_, let item?):
            if places[item.identity]?.count == 1 { changed.insert(item.identity) }
            endangered[item.identity] = .twinOverwritten
            try camera.delete(item)
        case (_, nil): break
        }
        if act == .deleteAndRecord || act == .freeLostChainsAndRecord,
            try camera.add(photo.reversed(), as: "VIDEO", to: camera.structures.rootSlots())
        {
            written.append(photo.reversed())
            reusesClusters = true
        }
        try tell()
        do { try comeBack() } catch { faults.append("\(error)") }
        if !faults.isEmpty { try tell() }
    }

    private mutating func tell() throws {
        let lines = try Camera(on: device).items().map { item in
            let metadata = item.record.metadata
            return "\(item.path.suffix(24)) #\(item.identity % 1000) \(metadata.firstCluster)+\(metadata.size)"
                + (metadata.mayBeLeftover ? " read-only" : "")
        }
        story.append(lines.prefix(40).joined(separator: ", "))
    }

    private mutating func comeBack() throws {
        let mount = try LiveVolume(device: device, options: .small)
        try mount.close()
        // What the survey finds no hazard in, no later file can harm.
        if let reason = mount.readOnlyReason {
            mishaps.append(.needsRepair)
            if try Checker(device: device).repair().outcome == .damaged { faults.append("\(reason), for good") }
        } else if let hazard = try Survey(Camera(on: device).structures).faults.first(where: {
            $0.kind.gravity == .hazard
        }) {
            faults.append("it is writable despite \(hazard.kind)")
        }
        var found = try LiveVolume(device: device, options: .small).contents()
        // That is what fsck.exfat makes of a chain that is longer than its file.
        for (index, (identity, item)) in found.enumerated() where act == .fsck {
            let versions = promise.states.compactMap { $0.items[identity]?.data }
            guard let data = item.data, !Promise.isMixture(data, of: versions),
                let version = versions.first(where: {
                    data.count == $0.count.roundedUp(to: 512) && data[$0.count...].allSatisfy { $0 == 0 }
                })
            else { continue }
            found[index].item.data = Array(data.prefix(version.count))
            mishaps.append(.paddedByFsck)
        }
        judge(found)
    }

    private mutating func judge(_ found: [(identity: Int, item: Model.Item)]) {
        for bytes in written where !found.contains(where: { $0.item.data == bytes }) {
            faults.append("what the other system stored is gone")
        }
        for (identity, item) in found {
            let versions = promise.states.compactMap { $0.items[identity]?.data }
            guard let data = item.data, !data.isEmpty, !versions.isEmpty, !written.contains(data) else { continue }
            if !Promise.isMixture(data, of: versions) { faults.append("\(item.name) holds foreign bytes") }
        }
        for (identity, item) in promise.states.first?.items ?? [:]
        where !changed.contains(identity) && promise.states.allSatisfy({ $0.items[identity] != nil }) {
            let versions = promise.states.compactMap { $0.items[identity]?.data }
            // An empty file or folder has nothing to lose but its name.
            guard item.data?.isEmpty == false,
                !found.contains(where: {
                    $0.identity == identity && Promise.isMixture($0.item.data ?? [], of: versions)
                })
            else { continue }
            if found.contains(where: { $0.item.name.hasPrefix("FSCK") && $0.item.data?.isEmpty == false }) {
                let saved = found.filter { $0.item.name.hasPrefix("FSCK") }.compactMap(\.item.data)
                if saved.contains(where: { data in
                    versions.contains { Promise.isMixture(Array(data.prefix($0.count)), of: versions) }
                }) {
                    mishaps.append(.savedByFsck)
                    continue
                }
            }
            if reusesClusters, let mishap = endangered[identity] {
                mishaps.append(mishap)
            } else {
                faults.append("\(item.name) is lost")
            }
        }
    }
}
