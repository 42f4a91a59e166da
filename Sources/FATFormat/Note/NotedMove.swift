import FATSupport

/// A file or folder whose record changes its sector, so that a cut can leave it with two records or with none.
///
/// It holds what mending needs to settle that file alone, when another system has spoilt the proof for the rest.
package struct NotedMove: Equatable {
    /// One of its records, as we wrote or found it.
    package struct Side: Equatable {
        /// Where on the device its first slot lies.
        package let offset: Int
        package let fingerprint: UInt32
        package let nameSum: UInt32
    }

    /// The record that it had before the commit.
    package let record: [UInt8]
    /// The clusters of that record, in the file's order. None if its chain was broken.
    package let runs: [Run]
    /// Of two records, this one is read-only, and goes.
    package let leftover: Side
    package let keeper: Side
    /// If the leftover goes before the keeper comes: the fingerprint of the record that the keeper replaces.
    package let replaced: UInt32?

    package init(record: [UInt8], runs: [Run], leftover: Side, keeper: Side, replaced: UInt32?) {
        (self.record, self.runs, self.leftover, self.keeper) = (record, runs, leftover, keeper)
        self.replaced = replaced
    }

    /// Nil if the note lies.
    package func original(in records: any RecordFormat) -> Record? {
        guard records.claimedSlotCount(record) * slotSize == record.count,
            case .record(let found) = records.item(record)
        else { return nil }
        return found
    }

    func encode(into writer: inout NumberWriter) {
        writer.append(replaced == nil ? 0 : 1)
        if let replaced { writer.append(checksum: replaced) }
        for side in [leftover, keeper] {
            writer.append(side.offset / slotSize)
            writer.append(checksum: side.fingerprint)
            writer.append(checksum: side.nameSum)
        }
        writer.append(record.count / slotSize)
        writer.bytes += record
        writer.append(runs.count)
        for run in runs {
            writer.append(run.lowerBound.index)
            writer.append(run.count)
        }
    }

    init(from reader: inout NumberReader, layout: Layout) throws(NumberReader.Malformed) {
        func side() throws(NumberReader.Malformed) -> Side {
            Side(
                offset: try reader.number(upTo: layout.volumeSize / slotSize) * slotSize,
                fingerprint: try reader.checksum(), nameSum: try reader.checksum())
        }
        replaced = try reader.number(upTo: 1) == 1 ? try reader.checksum() : nil
        (leftover, keeper) = (try side(), try side())
        record = try reader.bytes(reader.number(upTo: 256) * slotSize)
        var runs: [Run] = []
        for _ in 0..<(try reader.number(upTo: reader.rest.count)) {
            let start = try reader.number(upTo: layout.clusterCount - 1)
            runs.append(Run(start: Cluster(index: start), count: try reader.number(upTo: layout.clusterCount - start)))
        }
        guard !record.isEmpty, !runs.contains(where: \.isEmpty) else { throw NumberReader.Malformed() }
        self.runs = runs
    }
}

extension NotedMove.Side {
    package init(_ metadata: Metadata, named name: FileName, at offset: Int) {
        let nameSum = name.asPathComponent.units.map(\.littleEndian).withUnsafeBytes { CRC32.of(Array($0)) }
        self.init(offset: offset, fingerprint: metadata.fingerprint, nameSum: nameSum)
    }
}

extension Metadata {
    /// It changes when any system writes to the file, and not when one reads it or sets an attribute.
    package var fingerprint: UInt32 {
        let numbers = [Int(firstCluster), size, validSize, Int(created.packed), Int(modified.packed)]
        return numbers.map(\.littleEndian).withUnsafeBytes { CRC32.of(Array($0)) }
    }
}
