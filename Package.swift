// swift-tools-version: 6.2
import PackageDescription

let package = Package(
    name: "swiftfat",
    products: [
        .executable(name: "swiftfat", targets: ["CLI"])
    ],
    targets: [
        .executableTarget(name: "CLI", dependencies: ["Mount", "Engine", "Storage"]),
        .target(name: "Mount", dependencies: ["Engine", "Storage", "CFuse", "CLinux"]),
        .target(name: "Engine", dependencies: ["Storage"]),
        .target(name: "Storage", dependencies: ["CLinux"]),
        .target(name: "CLinux"),
        .systemLibrary(name: "CFuse", pkgConfig: "fuse3", providers: [.apt(["libfuse3-dev"])]),

        .target(name: "TestSupport", dependencies: ["Storage"], path: "Tests/TestSupport"),
        .testTarget(name: "StorageTests", dependencies: ["Storage", "TestSupport"]),
        .testTarget(name: "CheckTests", dependencies: ["Engine", "Storage", "TestSupport"]),
    ]
)
