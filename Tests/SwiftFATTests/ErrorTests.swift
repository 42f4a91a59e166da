import Foundation
import SwiftFAT
import TestSupport
import Testing

struct ErrorTests {
    private func failure<Value>(of body: () async throws -> Value) async -> VolumeError? {
        do { _ = try await body() } catch { return error as? VolumeError }
        return nil
    }

    @Test(arguments: Place.allCases)
    func `Failures are told apart by their kinds`(place: Place) async throws {
        try await place.with { files in
            try await files.createFolders("full/inner")
            #expect(await failure { try await files.read("missing") }?.kind == .notFound)
            #expect(await failure { try await files.createFolder("full") }?.kind == .alreadyExists)
            #expect(await failure { try await files.remove("full") }?.kind == .notEmpty)
            #expect(await failure { try await files.put("", "full") }?.kind == .isAFolder)
        }
    }

    @Test func `A kind has its code, and text alone makes no damage`() {
        #expect(VolumeError(kind: .noSpace) == VolumeError(ENOSPC))
        #expect(VolumeError(EDOM).kind == .other)
        let damage = VolumeError.damaged("a finding").about("/a")
        #expect(damage.isDamage && damage.kind == .damaged && damage.errno == EIO)
        let imitation = VolumeError(EIO, damage.context, remedy: damage.remedy)
        #expect(!imitation.isDamage && imitation.kind == .inputOutput)
    }

    @Test func `The localized description is the whole text`() {
        let error: any Error = VolumeError(kind: .busy, "it is in use", remedy: "Wait.")
        #expect(error.localizedDescription == "it is in use. Wait.")
    }

    @Test func `No error speaks of the command line`() async throws {
        let scratch = try Scratch()
        try scratch.sh(
            """
            touch empty; truncate -s 1M blank; mkfs.vfat -C sound 2000; cp sound short; truncate -s 1M short
            truncate -s 9M two; printf ',4M,c\\n,,c\\n' | sfdisk -q two
            mkfs.vfat --offset 2048 two 4096; mkfs.vfat --offset 10240 two 4096
            mkfs.vfat -F16 -R1 -a -C broken 20000; mcopy -i broken sound ::FILE
            for offset in 520 $((520 + 512 * $(od -An -tu2 -j22 -N2 broken))); do
                dd if=/dev/zero of=broken bs=1 seek=$offset count=2 conv=notrunc
            done
            mkfs.vfat -F32 -C headless 40000; dd if=/dev/zero of=headless bs=1 seek=11 count=3 conv=notrunc
            """)
        let quiet = Volume.Options(log: { _ in })
        let errors = [
            await failure { try await Volume.format(scratch["missing"]) },
            await failure { try await Volume.format(scratch["empty"]) },
            await failure { try await Volume.format(scratch["sound"]) },
            await failure { try await Volume.format(.path(scratch["two"], partition: 1), size: 1 << 20) },
            await failure { try await Volume.open(scratch["empty"]) },
            await failure { try await Volume.open(scratch["blank"]) },
            await failure { try await Volume.open(scratch["short"]) },
            await failure { try await SharedVolume(scratch["two"]).acquire() },
            await failure { try await Volume.check(.path(scratch["sound"], partition: 1)) },
            await failure { try await Volume.with(scratch["headless"], options: quiet) { try await $0.put("", "a") } },
            await failure { try await Volume.with(scratch["broken"], options: quiet) { try await $0.read("FILE") } },
        ]
        for error in errors {
            let remedy = try #require(error?.remedy, "\(String(describing: error))")
            let text = (error?.context.replacing(scratch.path, with: "") ?? "") + remedy
            #expect(!text.contains("swiftfat") && !text.contains("--") && !text.contains("-o "))
        }
        #expect(errors.last??.kind == .damaged)
    }
}
