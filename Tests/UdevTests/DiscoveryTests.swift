import TestSupport
import Testing

struct DiscoveryTests {
    private let probe = Scratch.productsFolder + "/DiscoveryProbe"

    private func run(_ arguments: String = "", with tree: String) throws -> String {
        try Scratch().sh(
            #"printf %s "$TREE" >tree; umockdev-run --device tree -- "$PROBE" \#(arguments)"#,
            environment: ["TREE": tree, "PROBE": probe])
    }

    @Test func `Sticks, readers, slots and marked ports are listed with their volumes`() throws {
        #expect(
            try run(with: DeviceTree.everything) == #"""
                /dev/sdb|usb|Acme Storage Pocket Drive|Acme Storage|Pocket Drive|AA0001|8388608
                |/dev/sdb2|2|1048576|vfat|MY A/B\u{a}|1234-ABCD
                |/dev/sdb10|10|2097152|exfat|-|0BAD-CAFE
                /dev/sdc|usb|Generic Reader|Generic|Generic Reader|-|-
                /dev/mmcblk0|mmc|SD32G|-|SD32G|0x1234abcd|4194304
                |/dev/mmcblk0|-|4194304|vfat|CAM|-
                /dev/ttyACM0|link|Acme Logger|Acme|Logger|7|-
                """#)
    }

    @Test func `Internal disks are no accessories`() throws {
        #expect(try run(with: DeviceTree.internalDisks) == "")
    }

    @Test func `Any property of a node can be read`() throws {
        #expect(try run("property /dev/sdb2 ID_FS_UUID", with: DeviceTree.stick) == "1234-ABCD")
        #expect(try run("property /dev/ttyACM0 SWIFTFAT_LINK", with: DeviceTree.ports) == "1")
        #expect(try run("property /dev/sdb2 UDISKS_IGNORE", with: DeviceTree.stick) == "-")
    }

    @Test func `The monitor reports sticks and cards as they come and go, until it is stopped`() throws {
        let script = """
            import ctypes, os, subprocess
            library = ctypes.CDLL("libumockdev.so.0")
            library.umockdev_testbed_new.restype = ctypes.c_void_p
            bed = ctypes.c_void_p(library.umockdev_testbed_new())
            def do(name: str, *words: str) -> None:
                getattr(library, "umockdev_testbed_" + name)(bed, *(word.encode() for word in words), None)
            def expect(count: int) -> None:
                for _ in range(count): print(probe.stdout.readline(), end="")
            def card(number: int, sectors: int, label: str) -> None:
                do("set_property", reader, "ID_FS_TYPE", "vfat")
                do("set_property", reader, "ID_FS_LABEL", label)
                do("set_attribute", reader, "diskseq", str(number))
                do("set_attribute", reader, "size", str(sectors))
                do("uevent", reader, "change")
            reader, stick = "/sys\(DeviceTree.readerPath)", "/sys\(DeviceTree.stickPath)"
            do("add_from_string", os.environ["READER"])
            probe = subprocess.Popen(
                [os.environ["PROBE"], "follow"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            expect(1)
            card(1, 64, "ONE"); expect(1)
            card(1, 64, "RENAMED"); expect(1)
            card(2, 64, "TWO"); expect(2)
            card(3, 0, ""); expect(1)
            do("add_from_string", os.environ["STICK"]); expect(1)
            do("uevent", stick, "remove"); expect(1)
            probe.stdin.close(); expect(1)
            ctypes.CDLL("libgobject-2.0.so.0").g_object_unref(bed)
            """
        let output = try Scratch().sh(
            #"timeout 60 umockdev-wrapper python3 -c "$SCRIPT""#,
            environment: [
                "SCRIPT": script, "PROBE": probe, "READER": DeviceTree.emptyReader, "STICK": DeviceTree.stick,
            ])
        #expect(
            output == #"""
                started|1
                cardInserted|/dev/sdc|ONE
                changed|/dev/sdc|RENAMED
                cardRemoved|/dev/sdc|RENAMED
                cardInserted|/dev/sdc|TWO
                cardRemoved|/dev/sdc|TWO
                arrived|/dev/sdb|MY A/B\u{a}
                removed|/dev/sdb|MY A/B\u{a}
                stopped
                """#)
    }
}
