import FATDisk
import FATEngine
import FATFormat
import FATSupport
import FATUpkeep
import Glibc
import Synchronization
import TestSupport
import Testing

/// Does the same to a volume and to a model of it, expects the same errors, and remembers each state.
final class Workbench {
    private final class Clock: Sendable {
        let seconds = Atomic(1_700_000_000)
    }

    let volume: LiveVolume
    private(set) var model: Model
    private(set) var history: [Model]
    /// For each sync, which state it made durable, and how many flushes there had been by its end.
    private(set) var syncs: [(state: Int, flushes: Int)] = [(0, 0)]
    var random: SeededRandom
    let device: PowerCutDevice
    /// Options with which a volume shows what the model has.
    private(set) var view = VolumeOptions.small
    /// The folder that stands for the model's root.
    private let home: NodeID

    init(over base: any BlockDevice, seed: Int = 1, configure: (inout VolumeOptions) -> Void = { _ in }) throws {
        device = PowerCutDevice(over: base)
        var wanted = VolumeOptions.small
        configure(&wanted)
        (view.storesLinks, view.mapping) = (wanted.storesLinks, wanted.mapping)
        let start = try LiveVolume(device: MemoryDevice(over: base), options: view).model()
        let clock = Clock()
        clock.seconds.store(max(start.items.keys.max() ?? 0, 1_700_000_000), ordering: .relaxed)
        var options = VolumeOptions.small
        options.now = { Timestamp(seconds: clock.seconds.add(2, ordering: .relaxed).newValue) }
        configure(&options)
        volume = try LiveVolume(device: device, options: options)
        (model, history, random, home) = (start, [start], SeededRandom(seed: seed), .root)
    }

    /// Works in one folder of a volume that other threads use too.
    init(sharing other: Workbench, seed: Int) throws {
        (volume, device) = (other.volume, other.device)
        home = try volume.create(FileName("thread \(seed)"), in: .root, attributes: .folder).status.id
        (model, history, random) = (Model(), [], SeededRandom(seed: seed))
    }

    func sync() throws {
        try volume.sync()
        syncs.append((history.count - 1, device.flushCount))
    }

    /// As a mount does after each change, if its end is not waited for.
    func finishChange() throws {
        try volume.finishChange()
        syncs.append((history.count - 1, device.flushCount))
    }

    func close() throws {
        try volume.close()
        syncs.append((history.count - 1, device.flushCount))
    }

    func agrees() throws -> Bool {
        Model(items: Dictionary(uniqueKeysWithValues: try volume.contents(of: home))) == model
    }

    // MARK: Operations

    func create(_ path: String, isFolder: Bool = false) throws {
        try perform(expecting: model.identity(at: path) == nil ? 0 : EEXIST) {
            let entry = try inParent(of: path) { try volume.create($1, in: $0, attributes: isFolder ? .folder : []) }
            volume.forget(entry.status.id)
            model.items[entry.status.created.seconds] = item(at: path, data: isFolder ? nil : [])
        }
    }

    func put(_ path: String, size: Int) throws {
        try create(path)
        try write(path, count: size, at: 0)
    }

    /// Fills a file that has no name, through a commit, and then gives it one.
    func link(_ path: String, size: Int) throws {
        let old = model.identity(at: path)
        let bytes = random.bytes(size)
        let file = try volume.openUnnamedFile()
        defer { try? file.close() }
        try perform(expecting: old.map { model.items[$0]?.data == nil } == true ? EISDIR : 0, growth: size) {
            try bytes.withUnsafeBytes { try file.writeAll($0, at: 0) }
            if size % 2 == 1 { try sync() }
            try inParent(of: path) { try volume.link(file, as: $1, in: $0) }
            var new = item(at: path, data: bytes)
            if let old, let replaced = model.items.removeValue(forKey: old) { new.name = replaced.name }
            model.items[try volume.status(of: file.id).created.seconds] = new
        }
    }

    func createLink(_ path: String, to target: String) throws {
        try perform(expecting: model.identity(at: path) == nil ? 0 : EEXIST, growth: SymbolicLink.fileSize) {
            let entry = try inParent(of: path) { try volume.createLink($1, in: $0, to: Array(target.utf8)) }
            volume.forget(entry.status.id)
            model.items[entry.status.created.seconds] = item(at: path, data: Model.data(ofLinkTo: Array(target.utf8)))
        }
    }

    func write(_ path: String, count: Int, at offset: Int? = nil) throws {
        let bytes = random.bytes(count)
        try change(path, growth: (offset ?? 0) + count) { file, data in
            let start = offset ?? data.count
            let written = try volume.write(bytes, to: file, at: offset)
            #expect(try written == count || volume.freeClusterCount() == 0)
            guard written > 0 else { return }
            data += [UInt8](zeros: max(start + written - data.count, 0))
            data.put(bytes[..<written], at: start)
        }
    }

    func resize(_ path: String, to size: Int, allocating: Bool = false) throws {
        try change(path, growth: size) { file, data in
            try allocating
                ? volume.file(file).allocate(upTo: size, keepingSize: false) : volume.file(file).resize(to: size)
            data = (allocating ? data : Array(data.prefix(size))) + [UInt8](zeros: max(size - data.count, 0))
        }
    }

    func remove(_ path: String) throws {
        let identity = try #require(model.identity(at: path))
        try perform(expecting: hasChildren(identity) ? ENOTEMPTY : 0) {
            try inParent(of: path) { _ = try volume.remove($1, in: $0, isFolder: model.items[identity]?.data == nil) }
            model.items[identity] = nil
        }
    }

    /// Removes a file, and goes on writing to it through a commit.
    func removeWhileOpen(_ path: String) throws {
        let before = try #require(model.identity(at: path).flatMap { model.items[$0]?.data })
        try holding(path) { file in
            try volume.open(file, forWriting: true)
            try remove(path)
            try sync()
            let more = random.bytes(700)
            var written = 0
            try perform(expecting: 0, growth: more.count) { written = try volume.write(more, to: file, at: nil) }
            #expect(try volume.data(of: file) == before + more[..<written])
            try volume.file(file).close()
        }
    }

    func rename(_ path: String, to newPath: String) throws {
        let source = try #require(model.identity(at: path))
        let target = model.identity(at: newPath).flatMap { $0 == source ? nil : $0 }
        let isFolder = model.items[source]?.data == nil
        var code: Int32 = 0
        if newPath.lowercased().hasPrefix(path.lowercased() + "/") {
            code = EINVAL
        } else if let target {
            code =
                (model.items[target]?.data == nil) != isFolder
                ? (isFolder ? ENOTDIR : EISDIR) : hasChildren(target) ? ENOTEMPTY : 0
        }
        try perform(expecting: code) {
            try inParent(of: path) { folder, name in
                try inParent(of: newPath) { _ = try volume.rename(name, in: folder, to: $1, in: $0) }
            }
            var moved = item(at: newPath, data: model.items[source]?.data)
            if let target, let replaced = model.items.removeValue(forKey: target) { moved.name = replaced.name }
            model.items[source] = moved
        }
    }

    func exchange(_ path: String, with otherPath: String) throws {
        let (one, other) = (try #require(model.identity(at: path)), try #require(model.identity(at: otherPath)))
        let (first, second) = (try #require(model.items[one]), try #require(model.items[other]))
        let isNested = [(path, otherPath), (otherPath, path)].contains {
            $0.lowercased().hasPrefix($1.lowercased() + "/")
        }
        try perform(expecting: isNested ? EINVAL : 0) {
            try inParent(of: path) { folder, name in
                try inParent(of: otherPath) { _ = try volume.exchange(name, in: folder, with: $1, in: $0) }
            }
            model.items[one] = Model.Item(parent: second.parent, name: second.name, data: first.data)
            model.items[other] = Model.Item(parent: first.parent, name: first.name, data: second.data)
        }
    }

    /// Few names, so that they collide, swap and come back. Some take more than a sector of slots.
    func doSomething(largestWrite: Int = 1500) throws {
        let names = [
            "A", "a", "b.txt", "B.TXT", "Long name é.jpeg", "Long name 2.jpeg",
            "x" + String(repeating: "y", count: 230),
        ]
        let (files, folders) = (model.paths(folders: false), model.paths(folders: true))
        let folder = ([""] + folders.map { $0 + "/" })[random.below(folders.count + 1)]
        let fresh = folder + names[random.below(names.count)]
        let size = random.below(largestWrite)
        guard let file = files.randomElement(using: &random) else { return try create(fresh) }
        let someFolder = folders.randomElement(using: &random)
        switch random.below(24) {
        case 0...3:
            try create(fresh)
            if model.identity(at: fresh).flatMap({ model.items[$0]?.data }) == [] { try write(fresh, count: size) }
        case 4, 5: try write(file, count: size)
        case 6: try write(file, count: size, at: random.below(2 * largestWrite))
        case 7, 8: try resize(file, to: random.below(2 * largestWrite))
        case 9:
            try resize(file, to: 0)
            try write(file, count: size)
        case 10: try resize(file, to: 2 * size, allocating: true)
        case 11...13: try rename(file, to: fresh)
        case 14: try remove(file)
        case 15: try random.below(4) == 0 ? removeWhileOpen(file) : remove(file)
        case 16: if folders.count < 5 { try create(fresh, isFolder: true) }
        case 17: if let someFolder { try remove(someFolder) }
        case 20, 21: try link(fresh, size: size)
        case 22, 23:
            let all = files + folders
            try exchange(all[random.below(all.count)], with: all[random.below(all.count)])
        default: if let someFolder { try rename(someFolder, to: fresh) }
        }
    }

    // MARK: Plumbing

    /// Running out of space must change nothing. It takes less room than `growth` bytes, a long name and a new folder need.
    private func perform(expecting code: Int32, growth: Int = 0, _ operation: () throws -> Void) throws {
        do {
            try operation()
            #expect(code == 0)
        } catch let error as VolumeError where error.errno != code {
            let needed = (growth + 21 * 32).units(of: volume.layout.clusterSize) + 1
            guard error.errno == ENOSPC, try volume.freeClusterCount() < needed else { throw error }
        } catch is VolumeError {}
        if !history.isEmpty { history.append(model) }
    }

    private func change(_ path: String, growth: Int, _ operation: (NodeID, inout [UInt8]) throws -> Void) throws {
        let identity = try #require(model.identity(at: path))
        var data = try #require(model.items[identity]?.data)
        try perform(expecting: 0, growth: growth) {
            try holding(path) { file in
                try volume.open(file, forWriting: true)
                let outcome = Result { try operation(file, &data) }
                try volume.file(file).close()
                try outcome.get()
            }
            model.items[identity]?.data = data
        }
    }

    private func hasChildren(_ identity: Int) -> Bool { model.items.values.contains { $0.parent == identity } }

    private func split(_ path: String) -> (parent: String, name: String) {
        let parts = path.split(separator: "/")
        return (parts.dropLast().joined(separator: "/"), String(parts[parts.count - 1]))
    }

    private func item(at path: String, data: [UInt8]?) -> Model.Item {
        Model.Item(parent: model.identity(at: split(path).parent) ?? -1, name: split(path).name, data: data)
    }

    func holding<Value>(_ path: String, _ body: (NodeID) throws -> Value) throws -> Value {
        guard !path.isEmpty else { return try body(home) }
        let node = try inParent(of: path) { try #require(try volume.lookup($1, in: $0)).status.id }
        defer { volume.forget(node) }
        return try body(node)
    }

    private func inParent<Value>(of path: String, _ body: (NodeID, FileName) throws -> Value) throws -> Value {
        try holding(split(path).parent) { try body($0, FileName(split(path).name)) }
    }
}
