import FATSupport

/// The zone of the wall clock by which times are stored.
package enum Zone: Sendable, Equatable {
    /// The system's zone, by its rule on the date in question.
    case local
    case fixed(secondsEast: Int)
}

/// Turns moments into stamps and back.
package struct Timekeeper {
    private let zone: Zone
    private let storesZone: Bool
    /// Recent answers of the zone database, by the minute. Files in one folder tend to share a few.
    private var offsets = InlineArray<13, (minute: Int, offset: Int)>(repeating: (.min, 0))
    /// The last results of either kind. Most operations need the same ones several times.
    private var lastStamp = (seconds: -1, stamp: Stamp.unset)
    private var lastTimes = InlineArray<4, (key: Int, seconds: Int)>(repeating: (-1, 0))
    private var oldestTime = 0

    package init(zone: Zone, format: VolumeFormat) {
        self.zone = zone
        storesZone = format == .exfat
        if zone == .local { LocalZone.reload() }
    }

    package mutating func stamp(for time: Timestamp) -> Stamp {
        let seconds = min(max(time.seconds, 0), 1 << 33)
        if seconds != lastStamp.seconds {
            var offset = offset(at: seconds)
            if storesZone, offset % 900 != 0 || abs(offset) > 63 * 900 { offset = 0 }
            lastStamp = (
                seconds, Stamp(wallClock: seconds + offset, nanoseconds: 0, utcOffset: storesZone ? offset : nil)
            )
        }
        var stamp = lastStamp.stamp
        stamp.hundredths += UInt8(time.nanoseconds / 10_000_000)
        return stamp
    }

    package mutating func time(of stamp: Stamp) -> Timestamp {
        let (odd, hundredths) = Int(stamp.hundredths).quotientAndRemainder(dividingBy: 100)
        return Timestamp(
            seconds: seconds(of: Stamp(packed: stamp.packed, zone: stamp.zone)) + odd,
            nanoseconds: hundredths * 10_000_000)
    }

    private mutating func seconds(of stamp: Stamp) -> Int {
        let key = Int(stamp.packed) << 8 | Int(stamp.zone)
        for index in lastTimes.indices where lastTimes[index].key == key { return lastTimes[index].seconds }
        let wallClock = stamp.wallClock
        // The offset depends on the moment that is sought, so guess that first.
        let seconds = wallClock - (stamp.utcOffset ?? offset(at: wallClock - offset(at: wallClock)))
        lastTimes[oldestTime] = (key, seconds)
        oldestTime = (oldestTime + 1) % lastTimes.count
        return seconds
    }

    private mutating func offset(at seconds: Int) -> Int {
        if case .fixed(let offset) = zone { return offset }
        let minute = seconds / 60
        let place = abs(minute) % offsets.count
        if offsets[place].minute != minute { offsets[place] = (minute, LocalZone.offset(at: seconds)) }
        return offsets[place].offset
    }
}
