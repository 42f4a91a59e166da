import FATFormat

/// The searches for room, on whatever knows which clusters are free: an ``Allocator``, or a map that a plan is made on.
package enum FreeClusters {
    /// The first free clusters from `start` on, at most `limit` of them.
    package typealias Finder<Failure: Error> = (_ start: Cluster, _ limit: Int) throws(Failure) -> Run?

    /// The first `count` that lie side by side, from `start` on.
    package static func gap<Failure>(of count: Int, from start: Cluster, by find: Finder<Failure>) throws(Failure)
        -> Run?
    {
        var gap = start..<start
        while let next = try find(gap.upperBound, count) {
            gap = (next.lowerBound == gap.upperBound ? gap.lowerBound : next.lowerBound)..<next.upperBound
            if gap.count >= count { return gap.prefix(count) }
        }
        return nil
    }

    /// The next `count` from `cursor` on, wrapping at `end`. Nil if there are too few, or in more than `limit` runs.
    package static func next<Failure>(
        _ count: Int, inAtMost limit: Int, from cursor: Cluster, end: Cluster, by find: Finder<Failure>
    ) throws(Failure) -> [Run]? {
        var (runs, rest) = ([Run](), count)
        for var stretch in [cursor..<end, Cluster(index: 0)..<cursor] {
            while rest > 0, runs.count < limit, let run = try find(stretch.lowerBound, rest),
                stretch.contains(run.lowerBound)
            {
                let part = run.clamped(to: stretch)
                runs.append(part)
                (rest, stretch) = (rest - part.count, part.upperBound..<stretch.upperBound)
            }
        }
        return rest == 0 ? runs : nil
    }
}
