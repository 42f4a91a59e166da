// swift-tools-version: 6.2
import PackageDescription

let staticRuntime = ["-static-stdlib", "-l_FoundationCShims", "-l_FoundationCollections", "-lswiftSynchronization"]
// On ARM64, GNU ld would make the code writable, and systemd's MemoryDenyWriteExecute refuses such a program.
// Binding every symbol at the start lets the loader make their table read-only.
let hardening = ["-use-ld=lld", "-Xlinker", "-z", "-Xlinker", "now"]

let package = Package(
    name: "swiftfat",
    products: [
        .executable(name: "swiftfat", targets: ["FATMain"]),
        .library(name: "SwiftFAT", targets: ["SwiftFAT"]),
        .library(name: "SwiftFATCore", targets: ["SwiftFATCore"]),
    ],
    // What a product is made of has FAT in its name, since no target of a user's package may have the same.
    targets: [
        // Apart from the commands, since tests that link those must not inherit these flags.
        .executableTarget(
            name: "FATMain", dependencies: ["FATCLI"],
            // The program then runs where Swift is not installed, and starts sooner.
            linkerSettings: [.unsafeFlags(staticRuntime + hardening, .when(configuration: .release))]),
        .target(name: "FATCLI", dependencies: ["FATAutomount", "FATMount", "SwiftFATCore", "FATUdev", "FATLink"]),
        .target(name: "FATAutomount", dependencies: ["FATMount", "SwiftFATCore", "FATUdev", "FATLink", "FATDisk"]),
        .target(
            name: "FATMount", dependencies: ["FATConfinement", "SwiftFATCore", "FATUpkeep", "FATEngine", "CFATFuse"]),
        .target(name: "FATConfinement", dependencies: ["SwiftFATCore", "FATLink", "FATDisk"]),
        .target(name: "SwiftFAT", dependencies: ["SwiftFATCore", "FATUdev"]),
        .target(name: "SwiftFATCore", dependencies: ["FATLink", "FATUpkeep", "FATEngine", "FATDisk"]),
        .target(name: "FATUdev", dependencies: ["FATDisk", "CFATUdev"]),
        .target(name: "FATLink", dependencies: ["FATDisk"]),
        .target(name: "FATUpkeep", dependencies: ["FATEngine", "FATFormat", "FATDisk"]),
        .target(name: "FATEngine", dependencies: ["FATFormat", "FATDisk"]),
        .target(name: "FATFormat", dependencies: ["FATSupport"]),
        .target(name: "FATDisk", dependencies: ["FATSupport", "CFATLinux"]),
        .target(name: "FATSupport", dependencies: ["CFATLinux"]),
        .target(name: "CFATLinux"),
        .systemLibrary(name: "CFATFuse", pkgConfig: "fuse3", providers: [.apt(["libfuse3-dev"])]),
        .systemLibrary(name: "CFATUdev", pkgConfig: "libudev", providers: [.apt(["libudev-dev"])]),

        .executableTarget(
            name: "PacedDisk", dependencies: ["CFATFuse", "FATDisk"], path: "Scripts/benchmark/PacedDisk"),
        .target(name: "TestSupport", dependencies: ["FATDisk"], path: "Tests/TestSupport"),
        .executableTarget(name: "DiscoveryProbe", dependencies: ["FATUdev"], path: "Tests/DiscoveryProbe"),
        .testTarget(name: "UdevTests", dependencies: ["DiscoveryProbe", "TestSupport"]),
        .testTarget(name: "LinkTests", dependencies: ["FATLink", "Fuzzing", "TestSupport"]),
        .executableTarget(name: "TurnTaker", dependencies: ["SwiftFATCore"], path: "Tests/TurnTaker"),
        .testTarget(name: "SwiftFATTests", dependencies: ["SwiftFAT", "TurnTaker", "TestSupport"]),
        .testTarget(name: "AutomountTests", dependencies: ["FATAutomount", "TestSupport"]),
        .testTarget(name: "DiskTests", dependencies: ["FATDisk", "TestSupport"]),
        .target(name: "Fuzzing", dependencies: ["FATLink", "FATUpkeep"], path: "Tests/Fuzzing"),
        .testTarget(name: "CheckTests", dependencies: ["FATUpkeep", "Fuzzing", "TestSupport"]),
        .testTarget(name: "EngineTests", dependencies: ["FATUpkeep", "TestSupport"]),
        .testTarget(name: "VolumeTests", dependencies: ["FATUpkeep", "TestSupport"]),
        .testTarget(name: "CLITests", dependencies: ["FATCLI", "TestSupport"]),
        .executableTarget(name: "ConfinementProbe", dependencies: ["FATConfinement"], path: "Tests/ConfinementProbe"),
        .testTarget(
            name: "MountTests", dependencies: ["FATMount", "ConfinementProbe", "TestSupport"],
            exclude: ["helpers.sh", "count_allocations.c"]),
        .testTarget(name: "LayeringTests"),
    ]
)

// These checks take a tenth of a request's instructions. Debug builds keep them.
let hotTargets = ["FATCLI", "FATMount", "SwiftFATCore", "FATUpkeep", "FATEngine", "FATFormat", "FATDisk", "FATSupport"]
for target in package.targets where hotTargets.contains(target.name) {
    target.swiftSettings = [.unsafeFlags(["-enforce-exclusivity=unchecked"], .when(configuration: .release))]
}

// Optimizing the tests themselves would take longer than it saves.
for target in package.targets where target.type == .test {
    target.swiftSettings = [.unsafeFlags(["-Onone"], .when(configuration: .release))]
}

// Only libFuzzer can link this program, so it exists only for Scripts/fuzz.
if Context.environment["SWIFTFAT_FUZZ"] != nil {
    package.targets.append(.executableTarget(name: "FuzzEntry", dependencies: ["Fuzzing"], path: "Tests/FuzzEntry"))
}

// A sanitized or optimized run of the engine's tests takes a build of its own, which then need not hold the rest.
if Context.environment["SWIFTFAT_ENGINE_ONLY"] != nil {
    let needed = [
        "VolumeTests", "TestSupport", "FATUpkeep", "FATEngine", "FATFormat", "FATDisk", "FATSupport", "CFATLinux",
    ]
    package.products = []
    package.targets.removeAll { !needed.contains($0.name) }
}
