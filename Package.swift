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
            name: "CLI", dependencies: ["FATAutomount", "FATMount", "SwiftFAT", "Accessories", "FATEngine", "FATDisk"],
            // The program then runs where Swift is not installed, and starts sooner.
            linkerSettings: [.unsafeFlags(staticRuntime, .when(configuration: .release))]),
        .target(name: "FATAutomount", dependencies: ["Accessories", "FATMount", "FATEngine", "FATDisk", "CLinux"]),
        .target(name: "FATMount", dependencies: ["SwiftFAT", "FATEngine", "FATDisk", "CFuse", "CLinux"]),
        .target(name: "SwiftFAT", dependencies: ["Accessories", "FATEngine", "FATDisk", "CLinux"]),
        .target(name: "Accessories", dependencies: ["CUdev", "FATDisk"]),
        .systemLibrary(name: "CUdev", pkgConfig: "libudev", providers: [.apt(["libudev-dev"])]),
        .target(name: "FATEngine", dependencies: ["FATDisk"]),
        .target(name: "FATDisk", dependencies: ["FATSupport", "CLinux"]),
        .target(name: "FATSupport", dependencies: ["CLinux"]),
        .target(name: "CLinux"),
        .systemLibrary(name: "CFuse", pkgConfig: "fuse3", providers: [.apt(["libfuse3-dev"])]),

        .executableTarget(name: "PacedDisk", dependencies: ["CFuse", "FATDisk"], path: "Scripts/benchmark/PacedDisk"),
        .target(name: "TestSupport", dependencies: ["FATDisk"], path: "Tests/TestSupport"),
        .executableTarget(name: "DiscoveryProbe", dependencies: ["Accessories"], path: "Tests/DiscoveryProbe"),
        .testTarget(
            name: "AccessoriesTests", dependencies: ["Accessories", "DiscoveryProbe", "Fuzzing", "TestSupport"]),
        .executableTarget(name: "TurnTaker", dependencies: ["SwiftFAT"], path: "Tests/TurnTaker"),
        .testTarget(name: "LibraryTests", dependencies: ["SwiftFAT", "TurnTaker", "TestSupport"]),
        .testTarget(name: "AutomountTests", dependencies: ["FATAutomount", "CLI", "TestSupport"]),
        .testTarget(name: "DiskTests", dependencies: ["FATDisk", "TestSupport"]),
        .target(name: "Fuzzing", dependencies: ["Accessories", "FATEngine", "FATDisk"], path: "Tests/Fuzzing"),
        .testTarget(name: "CheckTests", dependencies: ["FATEngine", "Fuzzing", "FATDisk", "TestSupport"]),
        .testTarget(name: "EngineTests", dependencies: ["SwiftFAT", "FATEngine", "TestSupport"]),
        .testTarget(name: "VolumeTests", dependencies: ["FATEngine", "TestSupport"]),
        .testTarget(name: "CommandTests", dependencies: ["CLI", "TestSupport"]),
        .testTarget(name: "MountTests", dependencies: ["CLI", "FATMount", "TestSupport"], exclude: ["helpers.sh"]),
    ]
)

// Only libFuzzer can link this program, so it exists only for Scripts/fuzz.
if Context.environment["SWIFTFAT_FUZZ"] != nil {
    package.targets.append(.executableTarget(name: "FuzzEntry", dependencies: ["Fuzzing"], path: "Tests/FuzzEntry"))
}
