import FATDisk
import FATSupport
import Glibc
import TestSupport
import Testing

@testable import FATEngine
@testable import FATFormat
@testable import FATUpkeep

private func anyTree(_ options: inout VolumeOptions) { (options.storesLinks, options.mapping) = (true, .posix) }

extension Workbench {
    /// Names that differ only in what is mapped, and files that have the size of a link.
    fileprivate func doSomethingWithLinks() throws {
        let names = [
            "n", "n.", "N.", "n..", "n ", "12:30?", "12*30?", "...", "\t" + String(repeating: "|", count: 200),
        ]
        let (files, folders) = (model.paths(folders: false), model.paths(folders: true))
        let fresh =
            ([""] + folders.map { $0 + "/" })[random.below(folders.count + 1)] + names[random.below(names.count)]
        let target = String(repeating: "t", count: [1, 55, 56, 469, 1023, 1024][random.below(6)])
        guard let file = files.randomElement(using: &random) else { return try createLink(fresh, to: target) }
        switch random.below(12) {
        case 0...3: try createLink(fresh, to: target)
        case 4: if model.identity(at: fresh) == nil { try put(fresh, size: SymbolicLink.fileSize) }
        case 5: try link(fresh, size: SymbolicLink.fileSize - random.below(2))
        case 6...8: try rename(file, to: fresh)
        case 9, 10: try remove(file)
        default: if folders.count < 5 { try create(fresh, isFolder: true) }
        }
    }

    fileprivate func status(of name: String) throws -> FileStatus {
        try #require(try volume.lookup(FileName(name), in: .root)).status
    }
}

@Suite struct AnyTreeTests {
    @Test(arguments: VolumeFormat.allCases, [false, true])
    func `Links and mapped names agree with a model, also after reopening`(
        format: VolumeFormat, isSynchronous: Bool
    ) throws {
        for seed in seeds {
            let bench = try Workbench(over: Blank.device(format), seed: seed) {
                anyTree(&$0)
                $0.isSynchronous = isSynchronous
            }
            for step in 1...150 {
                try bench.doSomethingWithLinks()
                if step % 37 == 0 { try bench.sync() }
                if step % 50 == 0 { #expect(try bench.agrees()) }
            }
            try bench.close()
            #expect(try LiveVolume(device: bench.device, options: bench.view).model() == bench.model)
            #expect(try bench.device.fsckComplaints() == [])
            #expect(try Checker(device: bench.device).check().findings.isEmpty)
        }
    }

    @Test(arguments: VolumeFormat.allCases)
    func `A link is whole or absent after a cut at any write`(format: VolumeFormat) throws {
        let bench = try Workbench(over: furnished(format), configure: anyTree)
        try bench.createLink("a.", to: "a")
        try bench.createLink("d/12:30", to: String(repeating: "x/", count: 512))
        try bench.sync()
        // As `ln -sf` does it, and then in the record of a file that has just gone.
        try bench.createLink("draft", to: "d/c")
        try bench.rename("draft", to: "a.")
        try bench.remove("a")
        try bench.createLink("a", to: "elsewhere")
        try bench.sync()
        try bench.rename("d/12:30", to: "e/why? ")
        try bench.remove("a.")
        #expect(try bench.firstBreach() == nil)
    }

    @Test(arguments: VolumeFormat.allCases)
    func `Cuts in random work with links and mapped names keep the promise`(format: VolumeFormat) throws {
        for seed in seeds {
            let bench = try Workbench(over: furnished(format), seed: seed, configure: anyTree)
            for step in 1...24 {
                try bench.doSomethingWithLinks()
                if step % 4 == 0 { try bench.sync() }
            }
            #expect(try bench.firstBreach(limit: seeds.count > 1 ? 12 : 2) == nil, "seed \(seed)")
        }
    }

    @Test func `A file that gets a link's bytes stays a file for as long as it is held`() throws {
        let bench = try Workbench(over: Blank.device(.exfat), configure: anyTree)
        let volume = bench.volume
        let id = try volume.create(FileName("f"), in: .root).status.id
        let file = try volume.open(id, forWriting: true)
        _ = try volume.write(SymbolicLink(to: [65]).stored, to: id, at: 0)
        #expect(try !bench.status(of: "f").isLink)
        try file.close()
        #expect(try volume.contents().first?.item.data?.count == SymbolicLink.fileSize)
        volume.forget(id, count: 2)

        let link = try bench.status(of: "f")
        #expect(link.linkLength == 1)
        #expect(throws: VolumeError.isALink) { try volume.open(link.id, forWriting: true) }
    }

    @Test func `A listing reads only files of a link's size, and gets past one that cannot be read`() throws {
        let maker = try Workbench(over: Blank.device(.fat16), configure: anyTree)
        for size in [1066, 1067, 1068] { try maker.put("\(size)", size: size) }
        for name in ["link", "worn"] { try maker.createLink(name, to: "target") }
        try maker.sync()
        let worn = try #require(maker.volume.layout.cluster(numbered: maker.status(of: "worn").firstCluster))
        try maker.close()

        let device = PowerCutDevice(over: maker.device)
        device.failReads(in: maker.volume.layout.range(of: Run(start: worn, count: 1)))
        let (volume, paths) = (try LiveVolume(device: device, options: maker.view), Locked<[String]>([]))
        _ = volume.tracer.addObserver { record in
            if "\(record.operation)" == "read" { paths.withLock { $0.append("\(record.path)") } }
        }
        var lengths: [Int?] = []
        try volume.list(.root, from: 0) { entry, _ in
            lengths.append(entry.status.linkLength)
            return true
        }
        #expect(lengths == [nil, nil, nil, 6, nil])
        #expect(paths.withLock { $0 } == ["/1067", "/link", "/worn"])
    }

    @Test func `A link has the bytes that macOS gives it, and any flaw in them makes it a file`() throws {
        let link = try SymbolicLink(to: Array("/Volumes/ProNJF/ref".utf8))
        let text = Array("XSym\n0019\n086ccc9c5c27f3907e47a03c3423b91e\n/Volumes/ProNJF/ref\n".utf8)
        #expect(link.stored == text + [UInt8](repeating: 32, count: 1067 - text.count))
        #expect(SymbolicLink(stored: link.stored) == link)
        for index in text.indices.dropLast() {
            for byte in Array("\0-+9".utf8) where byte != text[index] {
                var bytes = link.stored
                bytes[index] = byte
                #expect(SymbolicLink(stored: bytes) == nil)
            }
        }
    }

    @Test(arguments: ["\u{F029}", ".\u{F029}", "a\u{F028}b", "a:\u{F025}", "\u{F000}\u{F02A}"])
    func `A stored name that no mapping gives is shown as it is`(name: String) {
        #expect(NameMapping.posix.shown(FileName(name)) == FileName(name))
    }
}
