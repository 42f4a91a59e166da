import FATSupport
import FATUdev
import SwiftFATCore

/// Finds accessories through udev. ``Medium/accessory(_:partition:)`` then opens one.
public enum AccessoryManager {
    /// Every accessory that is plugged in.
    public static func accessories() async throws(VolumeError) -> [Accessory] {
        try await blocking { () throws(VolumeError) in try Udev().accessories() }
    }

    /// An arrival for each accessory that is plugged in, and then every change, until the reading task is cancelled.
    /// If udev fails, the stream throws a ``VolumeError``.
    public static func events() async throws(VolumeError) -> AsyncThrowingStream<AccessoryEvent, any Error> {
        let monitor = try await blocking { () throws(VolumeError) in try AccessoryMonitor() }
        let (stream, continuation) = AsyncThrowingStream<AccessoryEvent, any Error>.makeStream()
        continuation.onTermination = { _ in monitor.stop() }
        for accessory in monitor.initial { continuation.yield(.arrived(accessory)) }
        _ = try SystemThread(name: "swiftfat udev") {
            do {
                while let event = try monitor.next() { continuation.yield(event) }
                continuation.finish()
            } catch {
                continuation.finish(throwing: error)
            }
        }
        return stream
    }
}
