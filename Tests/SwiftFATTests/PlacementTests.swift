import FATFormat
import FATSupport
import FATUpkeep
import Testing

@testable import SwiftFATCore

struct PlacementTests {
    @Test(
        arguments: [
            (1440 * kibibyte, 512, .bare()), (8 * gibibyte, 512, .card), (2048 * gibibyte, 512, .card),
            (2049 * gibibyte, 512, .partitioned(.gpt)), (2049 * gibibyte, 4096, .partitioned(.mbr)),
        ] as [(Int, Int, VolumeFormatter.Placement)])
    func `A drive gets the table that can describe it`(size: Int, sectorSize: Int, wanted: VolumeFormatter.Placement) {
        #expect(Volume.FormatOptions().placement(onDeviceOf: size, sectorSize: sectorSize, isDrive: true) == wanted)
    }

    @Test func `What a plan leaves out takes no room in a new volume`() {
        let (root, inner) = (Manifest(origin: ""), Manifest(origin: "folder"))
        root.add("folder".utf8, modified: .now, content: inner)
        inner.add("left out".utf8, size: 5000, modified: .now).fate = .skipped
        inner.add("kept".utf8, size: 7, modified: .now, token: 3)
        root.removeSkipped()
        #expect(root.byteCount == 7 && inner.entries.map(\.token) == [3])
    }

    @Test func `A compact image is not laid out as a card`() {
        var options = Volume.FormatOptions()
        (options.partitioning, options.isCompact) = (.mbr, true)
        #expect(options.placement(onDeviceOf: gibibyte, sectorSize: 512, isDrive: false) == .partitioned(.mbr))
    }
}
