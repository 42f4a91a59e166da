// swift-tools-version: 6.2
import PackageDescription

let staticRuntime = ["-static-stdlib", "-l_FoundationCShims", "-l_FoundationCollections", "-lswiftSynchronization"]

let package = Package(
    name: "swiftfat",
    products: [
        .executable(name: "swiftfat", targets: ["CLI"]),
        .library(name: "SwiftFAT", targets: ["SwiftFAT"]),
    ],
    targets: [
        .executableTarget(
            name: "CLI", dependencies: ["Automount", "Mount", "SwiftFAT", "Accessories", "Engine", "Storage"],
            // The program then runs where Swift is not installed, and starts sooner.
            linkerSettings: [.unsafeFlags(staticRuntime, .when(configuration: .release))]),
        .target(name: "Automount", dependencies: ["Accessories", "Mount", "Engine", "Storage", "CLinux"]),
        .target(name: "Mount", dependencies: ["Engine", "Storage", "CFuse", "CLinux"]),
        .target(name: "SwiftFAT", dependencies: ["Accessories", "Engine", "Storage", "CLinux"]),
        .target(name: "Accessories", dependencies: ["CUdev", "Storage"]),
        .systemLibrary(name: "CUdev", pkgConfig: "libudev", providers: [.apt(["libudev-dev"])]),
        .target(name: "Engine", dependencies: ["Storage"]),
        .target(name: "Storage", dependencies: ["CLinux"]),
        .target(name: "CLinux"),
        .systemLibrary(name: "CFuse", pkgConfig: "fuse3", providers: [.apt(["libfuse3-dev"])]),

        .executableTarget(name: "PacedDisk", dependencies: ["CFuse", "Storage"], path: "Scripts/benchmark/PacedDisk"),
        .target(name: "TestSupport", dependencies: ["Storage"], path: "Tests/TestSupport"),
        .executableTarget(name: "DiscoveryProbe", dependencies: ["Accessories"], path: "Tests/DiscoveryProbe"),
        .testTarget(
            name: "AccessoriesTests", dependencies: ["Accessories", "DiscoveryProbe", "Fuzzing", "TestSupport"]),
        .executableTarget(name: "TurnTaker", dependencies: ["SwiftFAT"], path: "Tests/TurnTaker"),
        .testTarget(name: "LibraryTests", dependencies: ["SwiftFAT", "TurnTaker", "TestSupport"]),
        .testTarget(name: "AutomountTests", dependencies: ["Automount", "CLI", "TestSupport"]),
        .testTarget(name: "StorageTests", dependencies: ["Storage", "TestSupport"]),
        .target(name: "Fuzzing", dependencies: ["Accessories", "Engine", "Storage"], path: "Tests/Fuzzing"),
        .testTarget(name: "CheckTests", dependencies: ["Engine", "Fuzzing", "Storage", "TestSupport"]),
        .testTarget(name: "EngineTests", dependencies: ["Engine", "TestSupport"]),
        .testTarget(name: "VolumeTests", dependencies: ["Engine", "TestSupport"]),
        .testTarget(name: "CommandTests", dependencies: ["CLI", "TestSupport"]),
        .testTarget(name: "MountTests", dependencies: ["CLI", "Mount", "TestSupport"], exclude: ["helpers.sh"]),
    ]
)

// Only libFuzzer can link this program, so it exists only for Scripts/fuzz.
if Context.environment["SWIFTFAT_FUZZ"] != nil {
    package.targets.append(.executableTarget(name: "FuzzEntry", dependencies: ["Fuzzing"], path: "Tests/FuzzEntry"))
}
