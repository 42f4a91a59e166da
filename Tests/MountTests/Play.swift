import Foundation
import TestSupport
import Testing

/// A fresh volume, and how the driver reaches it. An image is written through, and a device through the cache.
struct Medium: CustomTestStringConvertible {
    let format: String
    var isDevice = false
    var size = ""

    static let everyFormat = ["fat12", "fat16", "fat32", "exfat"].map { Self(format: $0) } + devices
    static let bothFamilies = images + devices
    static let fat = bothFamilies.filter { $0.format != "exfat" }
    static let exfat = bothFamilies.filter { $0.format == "exfat" }
    static let images = [Self(format: "fat32"), Self(format: "exfat")]
    static let devices = LoopDevice.isAvailable ? images.map { Self(format: $0.format, isDevice: true) } : []

    var testDescription: String { "\(format) \(isDevice ? "device" : "image")" }

    func sized(_ size: String) -> Self { Self(format: format, isDevice: isDevice, size: size) }
}

extension Trait where Self == ConditionTrait {
    static var needsFuse: Self { .enabled(if: access("/dev/fuse", R_OK | W_OK) == 0, "needs /dev/fuse") }
    static var needsRoot: Self { .enabled(if: LoopDevice.isAvailable, "needs root and loop devices") }
}

/// Runs a script in the terms of helpers.sh, and then takes away the mounts and loop devices that it has left.
///
/// With a medium, `$format` is its format. Bash ignores a failure before `&&` and after `!`, so scripts use neither.
/// As root it has a mount namespace of its own. Otherwise another test's would copy its mounts, and keep them alive.
func play(on medium: Medium? = nil, _ script: String, sourceLocation: SourceLocation = #_sourceLocation) throws {
    let scratch = try Scratch()
    var opening = ["source \"$HELPERS\"", "mkdir m"]
    if let medium {
        opening += ["format=\(medium.format)", "make_volume $format \(medium.size)"]
        if medium.isDevice { opening.append("attach") }
    }
    try (opening.joined(separator: "; ") + "; " + script + "\n")
        .write(toFile: scratch["script"], atomically: false, encoding: .utf8)
    let helpers = URL(filePath: #filePath).deletingLastPathComponent().path + "/helpers.sh"
    let command =
        LoopDevice.isAvailable
        ? #"unshare --mount bash -euo pipefail -c "$LEAVE; $STAGE""# : #"bash -euo pipefail -c "$STAGE""#
    let outcome = try scratch.run(
        command, environment: ["HELPERS": helpers, "LEAVE": Scratch.leaveOthersMounts, "STAGE": stage])
    if outcome.status != 0 { Issue.record("exit \(outcome.status): \(outcome.output)", sourceLocation: sourceLocation) }
}

private let stage = #"""
    cd -P .
    status=0; timeout --kill-after 5 180 bash -euo pipefail script || status=$?
    awk -v here="$PWD/" 'index($5, here) == 1 { print $5 }' /proc/self/mountinfo | tac | while read -r point; do
        point=$(printf '%b' "${point//\\/\\0}")
        if ((EUID == 0)); then umount --lazy --no-canonicalize "$point"; else fusermount3 -uz "$point"; fi
    done
    if [[ -f devices ]]; then
        while read -r device; do losetup --detach "$device"; done <devices
    fi
    exit $status
    """#
