import Foundation

/// A loop device on an image, detached when the test is done with it.
package final class LoopDevice: Sendable {
    package static var isAvailable: Bool { geteuid() == 0 && access("/dev/loop-control", R_OK | W_OK) == 0 }

    package let path: String
    private let scratch: Scratch

    /// `options` are those of losetup.
    package init(on image: String, in scratch: Scratch, options: String = "") throws {
        path = try scratch.sh("losetup --find --show \(options) \(image)")
        self.scratch = scratch
    }

    deinit { _ = try? scratch.run("losetup --detach \(path)") }
}
