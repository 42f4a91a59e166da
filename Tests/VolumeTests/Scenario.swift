import FATDisk
import FATFormat
import TestSupport

let longName = String(repeating: "n", count: 240)

/// A closed volume with a few files in it.
func furnished(_ format: VolumeFormat, _ furnish: (Workbench) throws -> Void = { _ in }) throws
    -> any BlockDevice
{
    let bench = try Workbench(over: Blank.device(format))
    for folder in ["d", "d/inner", "e"] { try bench.create(folder, isFolder: true) }
    for (path, size) in [
        ("a", 1100), ("Second file", 600), ("d/c", 1500), ("e/\(longName)", 100), ("empty", 0),
    ] {
        try bench.put(path, size: size)
    }
    try furnish(bench)
    try bench.close()
    return bench.device
}

/// Short workloads for a ``furnished(_:_:)`` volume.
enum Scenario: CaseIterable {
    case append, swapNames, saveByRename, backupThenCreate, removeThenCreate, overwrite, shrinkThenGrow, grow
    case emptyAFolder, exchangeFolders, replaceAFolder, deleteWhileOpen, growAFolder, changeCase, reuseClusters
    case linkUnnamed, tradeNames, changeThenMove

    func run(on bench: Workbench) throws {
        switch self {
        case .append:
            try bench.write("a", count: 1200)
            try bench.sync()
            try bench.write("a", count: 600)
            try bench.rename("a", to: "d/\(longName)")
        case .swapNames:
            for (from, to) in [("a", "t"), ("Second file", "a"), ("t", "Second file")] {
                try bench.rename(from, to: to)
            }
        case .saveByRename:
            try bench.put("draft", size: 900)
            try bench.rename("draft", to: "a")
            try bench.rename("d/c", to: "e/\(longName)")
        case .backupThenCreate:
            try bench.rename("a", to: "a~")
            try bench.put("a", size: 700)
        case .removeThenCreate:
            for (old, new) in [("a", "a"), ("Second file", "SECOND FILE")] {
                try bench.remove(old)
                try bench.put(new, size: 700)
            }
        case .overwrite:
            try bench.resize("a", to: 0)
            try bench.write("a", count: 800)
            try bench.write("d/c", count: 900, at: 300)
        case .shrinkThenGrow:
            try bench.resize("d/c", to: 100)
            try bench.write("d/c", count: 1000)
            try bench.resize("a", to: 600)
        case .grow:
            try bench.resize("a", to: 2500)
            try bench.resize("empty", to: 1100, allocating: true)
            try bench.write("d/c", count: 10, at: 2200)
        case .emptyAFolder:
            try bench.rename("d/c", to: "c")
            for path in ["d/inner", "d", "e/\(longName)", "e"] { try bench.remove(path) }
        case .exchangeFolders:
            try bench.rename("d/inner", to: "inner")
            try bench.rename("d", to: "inner/d")
            try bench.rename("e", to: "inner/d/e")
        case .replaceAFolder:
            try bench.rename("e/\(longName)", to: "saved")
            try bench.rename("d", to: "e")
        case .deleteWhileOpen:
            try bench.removeWhileOpen("a")
            try bench.put("new", size: 1200)
        case .growAFolder:
            try bench.rename("a", to: "d/\(longName)")
            try bench.write("d/\(longName)", count: 600)
            for number in 1...4 { try bench.create("d/A photograph, number \(number).jpeg") }
        case .changeCase:
            for (from, to) in [("a", "A"), ("empty", "Empty"), ("d", "D")] { try bench.rename(from, to: to) }
        case .linkUnnamed:
            for (path, size) in [("a", 900), ("d/new", 701), ("e/\(longName)", 600), ("d/new", 0)] {
                try bench.link(path, size: size)
            }
        case .tradeNames:
            try bench.exchange("a", with: "Second file")
            try bench.put("e/new", size: 600)
            try bench.exchange("d", with: "e/new")
            try bench.write("d", count: 600)
        case .changeThenMove:
            try bench.resize("a", to: 0)
            try bench.write("a", count: 900)
            try bench.rename("a", to: "e/a")
            try bench.resize("Second file", to: 100)
            try bench.rename("Second file", to: "d/inner/short")
            try bench.write("d/c", count: 900)
            try bench.rename("d/c", to: "empty")
        case .reuseClusters:
            try bench.put("filler", size: 1)
            try bench.sync()
            try bench.remove("filler")
            try bench.remove("a")
            try bench.sync()
            try bench.put("d/new", size: 1500)
        }
    }
}
