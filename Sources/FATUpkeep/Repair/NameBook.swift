import FATEngine
import FATFormat
import FATSupport

/// The names in one folder, from which to pick new ones that are legal and not taken.
struct NameBook {
    private let records: any RecordFormat
    private var uses: [Int: Int32] = [:]
    private var serial = 0

    init(_ slots: FolderSlots) throws(Halt) {
        records = slots.structures.records
        try slots.forEachItem { slot, item throws(Halt) in
            if let entry = try slots.entry(for: item, at: slot) { count(entry.record, by: 1) }
        }
    }

    mutating func rename(_ record: Record) throws(VolumeError) -> Record {
        count(record, by: -1)
        return try admit(record)
    }

    /// The record under its own name, or under one like it.
    mutating func admit(_ record: Record) throws(VolumeError) -> Record {
        var units = record.name.units.map { FileName.isForbidden($0) ? FileName.underscore : $0 }
        if units.first ?? FileName.space == FileName.space, records.alias(of: record) == nil {
            units = [FileName.underscore] + units.dropFirst()
        }
        if units.last == FileName.dot || units.last == FileName.space { units[units.count - 1] = FileName.underscore }
        let dot = units.indices.suffix(16).last { $0 > 0 && units[$0] == FileName.dot } ?? units.count
        var name = FileName(units: units)
        while isTaken(records.upcase.key(of: name)) {
            serial += 1
            let ending = Array("~\(serial)".utf16) + units[dot...]
            name = FileName(units: units[..<dot].prefix(FileName.longest - ending.count) + ending)
        }
        let renamed = try records.record(named: name, like: record, isTaken: isTaken)
        count(renamed, by: 1)
        return renamed
    }

    /// False if it is taken already.
    mutating func reserve(_ name: String) -> Bool {
        uses.updateValue(1, forKey: records.upcase.key(of: FileName(name))) == nil
    }

    private func isTaken(_ key: Int) -> Bool { uses[key, default: 0] > 0 }

    private mutating func count(_ record: Record, by change: Int32) {
        for name in [record.name, records.alias(of: record)].compactMap(\.self) {
            uses[records.upcase.key(of: name), default: 0] += change
        }
    }
}
