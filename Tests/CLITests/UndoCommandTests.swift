import Foundation
import TestSupport
import Testing

struct UndoCommandTests {
    let scratch: Scratch

    init() throws {
        scratch = try Scratch()
        try scratch.sh(
            "seq 20000 >a; mkfs.vfat -C -F16 -R1 -a 'my card' 20000; mmd -i 'my card' ::D; mcopy -i 'my card' a ::D/a")
    }

    private func run(_ script: String, state: String? = nil) throws -> Outcome {
        try scratch.run(script, environment: ["XDG_STATE_HOME": state ?? scratch["state"]])
    }

    private func expectUndoRestores(_ image: String, sourceLocation: SourceLocation = #_sourceLocation) throws {
        let repair = try run("cp '\(image)' before; swiftfat check --repair '\(image)'")
        #expect(repair.status == 1, "\(repair.output)", sourceLocation: sourceLocation)
        try scratch.sh("swiftfat check '\(image)'; rm -rf out; mkdir out; swiftfat get '\(image)' D/a out; cmp a out/a")
        let command = try #require(repair.output.firstMatch(of: /To undo this repair: (.*)/)?.1)
        try scratch.sh("\(command); cmp '\(image)' before")
    }

    @Test func `A repair prints the command that takes it back, and only its owner can read the file`() throws {
        try scratch.sh("dd if=/dev/zero of='my card' count=1 conv=notrunc")
        try expectUndoRestores("my card")
        #expect(try scratch.sh("stat -c %a state/swiftfat state/swiftfat/*") == "700\n600")
    }

    @Test(arguments: ["mbr", "gpt"])
    func `A lost partition table is reported, written, and taken back`(table: String) throws {
        try scratch.sh(
            """
            mkdir -p in/D; cp a in/D; swiftfat format disk --size 20M --table \(table) --from in
            dd if=/dev/zero of=disk count=2 conv=notrunc
            """)
        let check = try run("swiftfat check disk")
        #expect(check.status == 4 && check.output.contains("error: the partition table is lost"), "\(check.output)")
        try expectUndoRestores("disk")
    }

    @Test func `With no place for an undo file, a dirty flag is cleared but no geometry is guessed`() throws {
        try scratch.sh(#"printf '\1' | dd of='my card' bs=1 seek=37 conv=notrunc"#)
        #expect(try run("swiftfat check --repair 'my card'", state: scratch["a"]).status == 1)

        try scratch.sh(#"printf '\1' | dd of='my card' bs=1 seek=13 conv=notrunc; cp 'my card' before"#)
        let outcome = try run("swiftfat check --repair 'my card'", state: scratch["a"])
        #expect(outcome.status == 4 && outcome.output.contains("XDG_STATE_HOME"), "\(outcome.output)")
        #expect(try scratch.run("swiftfat put 'my card' a /").status == 1)
        try scratch.sh("cmp 'my card' before")
    }

    @Test func `A clean volume leaves no undo file, and only the newest ten stay`() throws {
        #expect(try run("swiftfat check --repair 'my card' >/dev/null; ls state/swiftfat").output == "")
        let outcome = try run(
            #"""
            touch state/swiftfat/repair-19{10..25}.undo state/swiftfat/mine
            printf '\1' | dd of='my card' bs=1 seek=37 conv=notrunc status=none
            swiftfat check --repair 'my card' >/dev/null || ls state/swiftfat
            """#)
        let names = outcome.output.split(separator: "\n")
        #expect(names.count == 11 && names.starts(with: ["mine", "repair-1917.undo"]), "\(names)")
    }

    @Test func `What is no undo file is refused by name`() throws {
        let outcome = try run("swiftfat check 'my card' --undo a")
        #expect(outcome.status == 8 && outcome.output.contains("a: this is no undo file"), "\(outcome.output)")
    }
}
