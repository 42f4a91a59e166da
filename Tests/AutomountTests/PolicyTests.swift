import Glibc
import TestSupport
import Testing

@testable import FATAutomount

struct NamingTests {
    @Test(
        arguments: [
            ("MY DISK", "MY DISK"), ("A/B", "A_B"), ("..", "_."), (".", "_"), ("../srv", "_._srv"), ("/mnt", "_mnt"),
            ("A\nB\u{1B}\u{202E}", "A_B__"), ("/\u{301}x", "_\u{301}x"), (" \u{FEFF}..", "_."),
            ("Größe 日本", "Größe 日本"),
            ("$(id) \"%i\"", "$(id) \"%i\""), ("A\0B", "A_B"), ("   ", "1234-ABCD"), (nil, "1234-ABCD"),
        ] as [(String?, String)])
    func `A label becomes one visible folder name`(label: String?, name: String) {
        #expect(FolderName.candidates(label: label, serial: "1234-ABCD")[0] == name)
    }

    @Test func `Twins are told apart by their serials, and clones by a count`() {
        #expect(FolderName.candidates(label: "A", serial: "12-AB").starts(with: ["A", "A-12-AB", "A-12-AB-2"]))
        #expect(FolderName.candidates(label: nil, serial: "12-AB").starts(with: ["12-AB", "12-AB-2"]))
        #expect(FolderName.candidates(label: nil, serial: nil).starts(with: ["disk", "disk-2"]))
    }
}

struct OwnerTests {
    private let ann = Account(user: 1000, group: 100, shell: "/bin/bash")
    private let bob = Account(user: 1001, group: 101, shell: "/bin/zsh")
    private let system = [
        Account(user: 0, group: 0, shell: "/bin/bash"), Account(user: 120, group: 120, shell: "/bin/bash"),
        Account(user: 1500, group: 1500, shell: "/usr/sbin/nologin"), Account(user: 65534, group: 1, shell: "/bin/sh"),
    ]

    private func options(seat: Account? = nil, _ people: [Account], plugdev: gid_t? = 46) -> String {
        Owner(atSeat: seat, among: system + people, regularIDs: 1000...60000, plugdev: plugdev).mountOptions
    }

    @Test func `The user at the seat comes first, even one from a directory service`() {
        #expect(options(seat: bob, [ann, bob]).hasPrefix("uid=1001,gid=101,umask=022,dmask=077"))
        #expect(options(seat: Account(user: 900_001, group: 5, shell: "/bin/sh"), [ann]).hasPrefix("uid=900001,gid=5,"))
    }

    @Test func `With nobody but a login screen at the seat, the only regular user is the owner`() {
        #expect(options([ann, ann]).hasPrefix("uid=1000,gid=100,umask=022,dmask=077"))
        #expect(options(seat: system[1], [ann]) == options([ann]))
    }

    @Test func `With several users or none, root shares the volume with plugdev if there is such a group`() {
        #expect(options([ann, bob]).hasPrefix("uid=0,gid=46,umask=002,dmask=007"))
        #expect(options([]) == options([ann, bob]))
        #expect(options([], plugdev: nil).hasPrefix("uid=0,gid=0,umask=022,dmask=077"))
    }

    @Test func `The system's own range of regular users counts`() {
        #expect(Owner.regularIDs(loginDefaults: "#UID_MIN 1\nSYS_UID_MIN 2\nUID_MIN\t\t 500\nUID_MAX 900") == 500...900)
        #expect(Owner.regularIDs(loginDefaults: "") == 1000...60000)
    }
}

struct CandidateTests {
    private func objection(
        _ changes: [String: String] = [:], fstab: String = "", node: String = "/dev/sdb1", isOnAccessory: Bool = true
    ) -> String? {
        let properties = [
            "ID_FS_TYPE": "vfat", "ID_FS_LABEL": "MY DISK", "ID_FS_UUID": "1234-ABCD", "ID_PART_ENTRY_TYPE": "0xc",
            "ID_PART_ENTRY_UUID": "0badcafe-01", "ID_PART_ENTRY_NAME": "data",
        ].merging(changes) { $1 }
        return Candidate(node: node, isOnAccessory: isOnAccessory) { properties[$0] }.objection(fstab: fstab)
    }

    @Test func `A stick is mounted though fstab names others, or names it only in a comment`() {
        let fstab = "#/dev/sdb1 /a vfat\n\n/dev/sdb10 /b vfat\nLABEL=MY /c vfat\nUUID= /d\nproc /proc proc"
        #expect(objection(["UDISKS_IGNORE": "0"], fstab: fstab) == nil)
    }

    @Test func `Internal disks, EFI partitions, other file systems and ignored volumes are left alone`() {
        #expect(objection(isOnAccessory: false)?.contains("internal") == true)
        #expect(objection(["ID_FS_TYPE": "ntfs"])?.contains("no FAT") == true)
        #expect(objection(["UDISKS_IGNORE": "1"])?.contains("UDISKS_IGNORE") == true)
        for type in ["0xef", "c12a7328-f81f-11d2-ba4b-00a0c93ec93b"] {
            #expect(objection(["ID_PART_ENTRY_TYPE": type])?.contains("EFI") == true)
        }
    }

    @Test(arguments: [
        ("TYPE", "bc13c2ff-59e6-4262-a352-b275fd6f7172", "boot loader"), ("TYPE", "0xea", "boot loader"),
        ("TYPE", "0x1c", "hidden"), ("TYPE", "0x17", "hidden"), ("TYPE", "0x27", "recovery"),
        ("TYPE", "0xde", "service"),
        ("TYPE", "de94bba4-06d1-4d40-a16a-bfd50179d6ac", "recovery"), ("FLAGS", "0x4000000000000000", "hidden"),
        ("FLAGS", "0x8000000000000001", "firmware"),
    ])
    func `Without udisks, reserved partitions are left alone unless a rule vouches for them`(
        key: String, value: String, reason: String
    ) {
        let gpt = ["ID_PART_ENTRY_SCHEME": "gpt", "ID_PART_ENTRY_TYPE": "ebd0a0a2-b9e5-4433-87c0-68b6b72699c7"]
        let reserved = gpt.merging(["ID_PART_ENTRY_" + key: value]) { $1 }
        #expect(objection(gpt) == nil && objection(reserved)?.contains(reason) == true)
        #expect(objection(reserved.merging(["UDISKS_IGNORE": "0"]) { $1 }) == nil)
    }

    @Test func `A maker's label marks a partition, but not a bare volume, and an MBR's flags mean nothing`() {
        #expect(objection(["ID_FS_LABEL": "SYSTEM RESERVED"])?.contains("label") == true)
        #expect(objection(["ID_PART_ENTRY_SCHEME": "dos", "ID_PART_ENTRY_FLAGS": "0x81"]) == nil)
        let bare = ["ID_FS_TYPE": "vfat", "ID_FS_LABEL": "RECOVERY"]
        #expect(Candidate(node: "/dev/sdb", isOnAccessory: true) { bare[$0] }.objection(fstab: "") == nil)
    }

    @Test(arguments: [
        "/dev/sdb1", "  UUID=1234-abcd", "UUID=\"1234-ABCD\"", #"LABEL=MY\040DISK"#, "LABEL=\"MY DISK\"",
        "PARTUUID=0BADCAFE-01", "PARTLABEL=data",
    ])
    func `A volume that fstab names is left alone`(source: String) {
        #expect(objection(fstab: "# Mine\n\(source)\t/mnt vfat noauto 0 0\n") == "line 2 of /etc/fstab names it")
    }

    @Test func `A serial port is mounted as a link, unless fstab names it`() {
        let port = Candidate(node: "/dev/ttyACM0", isOnAccessory: true, isLink: true) { _ in nil }
        #expect(port.source == "link:/dev/ttyACM0" && port.objection(fstab: "") == nil)
        #expect(port.objection(fstab: "link:/dev/ttyACM0 /mnt swiftfat") == "line 1 of /etc/fstab names it")
    }

    @Test func `A link to the device names it too`() throws {
        let scratch = try Scratch()
        try scratch.sh("ln -s /dev/null link")
        #expect(objection(fstab: "\(scratch["link"]) /mnt vfat", node: "/dev/null") == "line 1 of /etc/fstab names it")
    }
}
