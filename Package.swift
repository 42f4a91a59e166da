// swift-tools-version: 6.2
import PackageDescription

let package = Package(
    name: "swiftfat",
    products: [
        .executable(name: "swiftfat", targets: ["CLI"])
    ],
    targets: [
        .executableTarget(name: "CLI", dependencies: ["Engine", "Storage"]),
        .target(name: "Engine", dependencies: ["Storage"]),
        .target(name: "Storage", dependencies: ["CLinux"]),
        .target(name: "CLinux"),

        .target(name: "TestSupport", dependencies: ["Storage"], path: "Tests/TestSupport"),
        .testTarget(name: "StorageTests", dependencies: ["Storage", "TestSupport"]),
        .testTarget(name: "CheckTests", dependencies: ["Engine", "Storage", "TestSupport"]),
    ]
)
