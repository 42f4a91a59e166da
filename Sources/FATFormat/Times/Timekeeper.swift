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
    private var offsets = [(minute: Int, offset: Int)](repeating: (.min, 0), count: 13)

    package init(zone: Zone, format: VolumeFormat) {
        self.zone = zone
        storesZone = format == .exfat
        if zone == .local { LocalZone.reload() }
    }

    package mutating func stamp(for time: Timestamp) -> Stamp {
        let seconds = min(max(time.seconds, 0), 1 << 33)
        var offset = offset(at: seconds)
        if storesZone, offset % 900 != 0 || abs(offset) > 63 * 900 { offset = 0 }
        return Stamp(wallClock: seconds + offset, nanoseconds: time.nanoseconds, utcOffset: storesZone ? offset : nil)
    }

    package mutating func time(of stamp: Stamp) -> Timestamp {
        let wallClock = stamp.wallClock
        // The offset depends on the moment that is sought, so guess that first.
        let offset = stamp.utcOffset ?? offset(at: wallClock - offset(at: wallClock))
        return Timestamp(seconds: wallClock - offset, nanoseconds: Int(stamp.hundredths % 100) * 10_000_000)
    }

    private mutating func offset(at seconds: Int) -> Int {
        if case .fixed(let offset) = zone { return offset }
        let minute = seconds / 60
        let place = abs(minute) % offsets.count
        if offsets[place].minute != minute { offsets[place] = (minute, LocalZone.offset(at: seconds)) }
        return offsets[place].offset
    }
}
