import Foundation
import SwiftFAT
import TestSupport
import Testing

/// The calls on a volume that is not open.
struct UpkeepTests {
    @Test func `A format says what it has made, and an inspection finds that while the volume is open`() async throws {
        let scratch = try Scratch()
        var options = Volume.FormatOptions()
        (options.format, options.label, options.size) = (.fat16, "CARD", 64 << 20)
        (options.table, options.clusterSize) = (.mbr, 4096)
        let shape = try await Volume.format(scratch["image"], options: options)
        #expect(shape.format == .fat16 && shape.size == 63 << 20 && shape.clusterSize == 4096)

        try await Volume.with(scratch["image"]) { volume in
            try await volume.put("one cluster", "file")
            let found = try await Volume.inspect(scratch["image"])
            #expect(found.shape == shape && found.partition == 1 && !found.isTruncated)
            #expect(found.freeBytes == (shape.clusterCount - 1) * 4096)
            #expect(try await Volume.label(of: scratch["image"]) == "CARD")
        }
    }

    @Test func `The table and the partitioning are one setting`() async throws {
        var options = Volume.FormatOptions()
        options.table = .bare
        #expect(options.partitioning == .bare)
        (options.partitioning, options.serial, options.rootEntries) = (.gpt, 0x12AB_34CD, 64)
        #expect(options.table == .gpt)
        let medium = Medium.memory(size: 4 << 20)
        #expect(try await Volume.format(medium, options: options).serial == "12AB-34CD")
        #expect(try await Volume.inspect(medium).partition == 1)
    }

    @Test func `A remedy names the library's option and not the command's`() async throws {
        var options = Volume.FormatOptions()
        options.table = .mbr
        let scratch = try Scratch()
        try scratch.sh("truncate -s 8M image")
        let error = await #expect(throws: VolumeError.self) {
            try await Volume.format(.path(scratch["image"], partition: 1), options: options)
        }
        #expect(error?.remedy == "Leave `partitioning` nil.")
    }

    @Test func `A report decodes from the command's JSON, and names the file that undoes its repair`() async throws {
        let scratch = try Scratch()
        try scratch.sh(
            #"mkfs.vfat -C image 1024; printf '\377\017' | dd of=image bs=1 seek=542 conv=notrunc status=none"#)
        let details = try await Volume.check(scratch["image"])
        #expect(details.outcome == .damaged && details.findings.contains { $0.kind == "lost-clusters" })
        let printed = Data(try scratch.run("swiftfat check --json image").output.utf8)
        #expect(try JSONDecoder().decode(CheckReport.self, from: printed) == details)
        #expect(details.errors.map(\.message) == details.findings.filter { !$0.isRemark }.map(\.message))

        let before = try scratch.sh("md5sum image")
        let repair = try await Volume.check(scratch["image"], repairing: true, undoFolder: scratch["undo"])
        #expect(try repair.outcome == .repaired && scratch.sh("md5sum image") != before)
        try await Volume.undoRepair(scratch["image"], from: #require(repair.undoFile))
        #expect(try scratch.sh("md5sum image") == before)
    }

    @Test(.enabled(if: LoopDevice.isAvailable))
    func `A write-protected medium opens for reading, unless write access is required`() async throws {
        let scratch = try Scratch()
        try scratch.sh("mkfs.vfat -C image 1024")
        let loop = try LoopDevice(on: "image", in: scratch, options: "--read-only")
        #expect(try await Volume.with(loop.path) { await $0.isReadOnly })
        var options = Volume.Options()
        options.requiresWriteAccess = true
        #expect(await code { try await Volume.open(loop.path, options: options) } == EROFS)
    }
}
