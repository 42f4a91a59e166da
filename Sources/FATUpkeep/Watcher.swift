import FATSupport

/// Hears how long work goes, and stops it by throwing.
package struct Watcher {
    let expect: (_ byteCount: Int) -> Void
    let advance: (_ byteCount: Int, _ path: () -> String) throws(VolumeError) -> Void

    package init(expect: @escaping (Int) -> Void, advance: @escaping (Int, () -> String) throws(VolumeError) -> Void) {
        (self.expect, self.advance) = (expect, advance)
    }
}
