import TestSupport
import Testing

/// `test` as a command. `CardTestTests` has the fakes.
struct TestCommandTests {
    @Test func `A card with files needs force, and is left as it was`() throws {
        let scratch = try Scratch()
        let state = ["XDG_STATE_HOME": scratch["state"]]
        try scratch.sh("swiftfat format c.img --size 8M --table mbr; seq 9999 >a; swiftfat put c.img a /; cp c.img old")
        let refusal = try scratch.run("swiftfat test c.img", environment: state)
        #expect(refusal.status == 1 && refusal.output.contains("add --force"))
        #expect(
            try scratch.sh("swiftfat test c.img --force", environment: state).hasPrefix("c.img: Genuine, with 8 MiB."))
        let json = try scratch.sh("swiftfat test c.img --force --full --json", environment: state)
        #expect(json.contains(#""verdict" : "genuine""#) && json.contains(#""realBytes" : 8388608"#))
        #expect(try scratch.sh("cmp c.img old; ls state/swiftfat").isEmpty)
    }
}
