import FATDisk
import FATFormat
import FATSupport

extension LiveVolume {
    /// Moves the clusters at `positions` of a file or folder to those from `start` on, which must be free. Without
    /// `start`, any that lie side by side will do. After a cut it has the old ones or the new, and the same content.
    package func relocate(_ id: NodeID, _ positions: Range<Int>, to start: Cluster? = nil) throws(VolumeError) {
        guard try status(of: id).isFolder else {
            let file = try open(id)
            let outcome = Result { () throws(VolumeError) in try file.relocate(positions, to: start) }
            try file.close()
            return try outcome.get()
        }
        // Any change to its records would go to the copy while the disk still shows the original.
        try runner.changingAlone { () throws(Halt) in
            try Relocation(of: tree.nodes.node(id), positions, to: start, in: tree).apply(to: tree)
        }
    }
}

extension LiveFile {
    fileprivate func relocate(_ positions: Range<Int>, to start: Cluster?) throws(VolumeError) {
        try runner.lock.monitor.withLock(table.writeAllOwedZeros)
        try excludingReaders { () throws(VolumeError) in
            let relocation = try runner.changing { () throws(Halt) in
                try requireTurn()
                guard readerCount == 0 else { throw .wait(.otherThread) }
                let relocation = try Relocation(of: node, positions, to: start, in: tree)
                isBeingWritten = true
                runner.committer.beginWrite()
                return relocation
            }
            let copy = Result { () throws(VolumeError) in try self.copy(relocation) }
            let ticket = table.data.ticket
            runner.lock.monitor.lock()
            defer { runner.lock.monitor.unlock() }
            // It may have been renamed or removed meanwhile.
            let outcome = Result { () throws(VolumeError) in
                try copy.get()
                try runner.attempting { () throws(Halt) in
                    guard !node.isChanged else { throw .wait(.seal) }
                    guard !node.isRemoved else { throw Halt(kind: .notFound) }
                }
            }
            isBeingWritten = false
            runner.committer.endWrite(upTo: ticket)
            if case .failure = outcome { tree.clusters.release([relocation.new]) } else { relocation.apply(to: tree) }
            try runner.committer.didChange()
            try outcome.get()
        }
    }

    private func copy(_ relocation: Relocation) throws(VolumeError) {
        let buffer = AlignedBuffer(count: mebibyte)
        defer { withExtendedLifetime(buffer) {} }
        var target = layout.offset(of: relocation.new.lowerBound)
        for run in relocation.old {
            try layout.range(of: run).forEachPiece(of: mebibyte) { piece throws(VolumeError) in
                let bytes = buffer.bytes.part(from: 0, count: piece.count)
                try table.data.read(into: bytes, at: piece.lowerBound, fence: layout.range(of: run).upperBound)
                try table.data.write(UnsafeRawBufferPointer(bytes), at: target)
                target += piece.count
            }
        }
    }
}
