import TestSupport
import Testing

/// Volumes that are named by the byte at which they start.
struct OffsetTests {
    let scratch: Scratch

    init() throws { scratch = try Scratch() }

    @Test func `Every command reaches a volume between two pieces of firmware, and spares those`() throws {
        try scratch.sh(
            """
            head -c 36K /dev/urandom >head; head -c 100K /dev/urandom >tail; mkfs.vfat -C v.img 2048; seq 3000 >a
            cat head v.img tail >d.img
            swiftfat mkdir d.img d --offset 36K; swiftfat put d.img a d --offset 0x9000
            swiftfat mv d.img d/a d/b --offset=36864; mtype -i d.img@@36K ::d/b | cmp - a
            swiftfat get d.img d/b - --offset 36KiB | cmp - a
            swiftfat label d.img FLASH --offset 36k; swiftfat info d.img --offset 36K | grep FLASH
            swiftfat ls d.img d --offset 36K | grep b; swiftfat rm d.img d/b --offset 36K
            swiftfat undelete d.img --offset 36K; swiftfat check d.img --repair --offset 36K
            swiftfat format d.img --offset 36K --force -t exfat; swiftfat check d.img --offset 36K
            cmp -n 36K d.img head; tail -c 100K d.img | cmp - tail
            """)
    }

    @Test func `An image grows for a volume at an offset, and is never cut`() throws {
        try scratch.sh(
            """
            head -c 5000 /dev/urandom >head; cp head d.img; mkdir in; seq 3000 >in/a
            swiftfat format d.img --offset 64K --from in; mtype -i d.img@@64K ::a | cmp - in/a
            swiftfat format d.img --offset 64K --size 4M --force; swiftfat format d.img --offset 64K --size 1M --force
            cmp -n 5000 d.img head; swiftfat format new.img --offset 1M --size 2M; mdir -i new.img@@1M ::
            """)
        #expect(try scratch.sh("stat -c %s d.img new.img") == "4259840\n3145728")
    }

    @Test(arguments: ["dos", "gpt"])
    func `A format at an offset keeps out of partitions and their table`(label: String) throws {
        try scratch.sh(
            "head -c 12M /dev/urandom >d.img; printf '2048,4096\\n12288,4096\\n' | sfdisk -q --label \(label) d.img")
        try scratch.expectRefusal("format d.img --force --offset 0", "within the partition table")
        try scratch.expectRefusal("format d.img --force --offset 2M", "within partition 1")
        try scratch.expectRefusal("format d.img --force --offset 3M --size 4M", "would overlap partition 2")
        try scratch.expectRefusal("format d.img --force --offset 1M --size 3M", "the end of partition 1")
        try scratch.expectRefusal("format d.img --force --offset 2048", "Did you mean 1048576?")
        try scratch.expectRefusal("format d.img --force --offset 3M --table mbr", "cannot hold a partition table")
        try scratch.expectRefusal("format d.img --offset 3M", "--force")
        try scratch.expectRefusal("ls d.img --offset 12288", "Did you mean 6291456?")
        try scratch.expectRefusal("ls d.img --offset 1MB", "multiple of 512")
        try scratch.expectRefusal("ls d.img --offset 1M --partition 1", "Leave one out")
        try scratch.sh(
            """
            swiftfat format d.img --force --offset 3M; swiftfat format d.img --force --offset 8M
            cmp -n 3M d.img before; cmp -i 6M -n 2M d.img before; mdir -i d.img@@3M ::
            """)
        #expect(try scratch.sh("sfdisk --verify d.img 2>&1").contains(/No errors/))
        #expect(try !scratch.sh("sfdisk --dump d.img 2>&1").contains("corrupt"))
    }
}

extension Scratch {
    /// The command must fail, say `cause`, and leave d.img as it was, of which a copy stays as "before".
    func expectRefusal(_ command: String, _ cause: String, sourceLocation: SourceLocation = #_sourceLocation) throws {
        let outcome = try run("cp d.img before; swiftfat \(command)")
        #expect(
            outcome.status != 0 && outcome.output.contains(cause), "\(outcome.output)", sourceLocation: sourceLocation)
        try sh("cmp d.img before")
    }
}
