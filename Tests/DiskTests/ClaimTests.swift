import FATDisk
import FATSupport
import Foundation
import TestSupport
import Testing

struct ClaimTests {
    let scratch: Scratch

    init() throws {
        scratch = try Scratch()
        try scratch.sh("truncate -s 8M d.img")
    }

    private func claim(
        _ range: Range<Int> = 0..<mebibyte, on path: String? = nil, writing: Bool = true, mount: Bool = false
    ) throws -> Claim {
        let file = try DeviceFile(path: path ?? scratch["d.img"], mode: writing ? .readWrite : .readOnly)
        return Claim(on: file, range: range, isExclusive: writing, isForMount: mount)
    }

    @Test func `Readers share a volume, a writer has it alone, and its neighbour is free`() throws {
        let (first, second, writer) = (try claim(writing: false), try claim(writing: false), try claim())
        #expect(try first.tryToAcquire() == nil)
        #expect(try second.tryToAcquire() == nil)
        #expect(try claim(mebibyte..<2 * mebibyte).tryToAcquire() == nil)
        first.release()
        #expect(try writer.tryToAcquire() == .program)
        second.release()
        #expect(try writer.tryToAcquire() == nil)
        #expect(try first.tryToAcquire() == .program)
        writer.release()
    }

    @Test func `A claim ends with its last reference`() throws {
        try claim().acquire()
        #expect(throws: Never.self) { try claim().acquire() }
    }

    @Test func `The refusal names the program and its process`() throws {
        let holder = try claim()
        try holder.acquire()
        let error = #expect(throws: VolumeError.self) { try claim().acquire() }
        #expect(error?.errno == EBUSY)
        #expect(error?.context.contains("(process \(getpid()))") == true)
        holder.release()
    }

    @Test func `A driver without a mount is waited for, and learns that it is wanted`() throws {
        let (driver, next) = (try claim(mount: true), try claim(mount: true))
        try driver.acquire()
        #expect(next.holder == .driverWithoutMount)
        #expect(!driver.isWanted)
        Thread.detachNewThread {
            while !driver.isWanted { usleep(1000) }
            usleep(400_000)  // Longer than a program would be waited for.
            driver.release()
        }
        try next.acquire()
        #expect(!driver.isWanted)
        #expect(driver.holder == .driverWithoutMount)
        next.release()
    }

    @Test(.enabled(if: LoopDevice.isAvailable))
    func `So is the kernel, which lets go of a device after its driver`() throws {
        let loop = try LoopDevice(on: "d.img", in: scratch)
        let (driver, next) = (try claim(mount: true), try claim(on: loop.path, mount: true))
        try driver.acquire()
        let kernel = try Descriptor(path: loop.path, flags: O_RDONLY | O_EXCL)
        Thread.detachNewThread {
            while !driver.isWanted { usleep(1000) }
            driver.release()
            usleep(400_000)
            kernel.revoke()
        }
        try next.acquire()
        #expect(driver.holder == .driverWithoutMount)
        next.release()
    }

    @Test(.enabled(if: LoopDevice.isAvailable))
    func `An image and a loop device on it are the same bytes`() throws {
        let loop = try LoopDevice(on: "d.img", in: scratch, options: "--offset 4M")
        let (image, device) = (try claim(4 * mebibyte..<5 * mebibyte), try claim(on: loop.path))
        try image.acquire()
        #expect(try device.tryToAcquire() == .program)
        image.release()
        try device.acquire()
        #expect(try image.tryToAcquire() == .program)
        #expect(try claim(0..<4 * mebibyte).tryToAcquire() == nil)
        device.release()
    }

    @Test(.enabled(if: LoopDevice.isAvailable))
    func `A device that another holds exclusively is refused by either name`() throws {
        let loop = try LoopDevice(on: "d.img", in: scratch)
        let ours = try claim(on: loop.path)
        let other = try Descriptor(path: loop.path, flags: O_RDONLY | O_EXCL)
        defer { withExtendedLifetime(other) {} }
        #expect(try ours.tryToAcquire() == .system(device: loop.path))
        #expect(try claim().tryToAcquire() == .system(device: loop.path))
    }

    @Test(.enabled(if: LoopDevice.isAvailable))
    func `Other drivers are kept off a device until its last writer has gone, but not by a reader`() throws {
        let loop = try LoopDevice(on: "d.img", in: scratch)
        func comesToBe(held: Bool) -> Bool {
            (0..<500).contains { _ in Claim.isHeldExclusively(device: loop.path) == held || usleep(10_000) != 0 }
        }
        let reader = try claim(on: loop.path, writing: false)
        try reader.acquire()
        #expect(comesToBe(held: false))
        reader.release()

        let (first, second) = (try claim(on: loop.path), try claim(mebibyte..<2 * mebibyte, on: loop.path))
        try first.acquire()
        #expect(Claim.isHeldExclusively(device: loop.path))
        try second.acquire()
        first.release()
        #expect(comesToBe(held: true))
        second.release()
        #expect(comesToBe(held: false))
    }

    @Test(.enabled(if: geteuid() == 0 && access("/dev/fuse", W_OK) == 0))
    func `A mounted volume is refused with its mount point, unless one of the file's drivers is on its way out`() throws
    {
        let (driver, neighbour) = (try claim(mount: true), try claim(mebibyte..<2 * mebibyte, mount: true))
        try driver.acquire()
        // Nobody serves this mount. It only has to be in the table.
        try scratch.sh(
            """
            mkdir 'my stick'
            export LIBMOUNT_FORCE_MOUNT2=always # The newer calls lose the subtype.
            mount -i -t fuse.swiftfat -o fd=3,rootmode=40000,user_id=0,group_id=0 "$(realpath d.img)" 'my stick' 3<>/dev/fuse
            """)
        defer { _ = try? scratch.run("umount 'my stick'") }
        let error = #expect(throws: VolumeError.self) { try claim(writing: false).acquire() }
        #expect(error?.context == "in use, mounted at \(scratch["my stick"])")

        try neighbour.acquire()
        #expect(try claim(mebibyte..<2 * mebibyte).holder == .driverWithoutMount)
        for holder in [driver, neighbour] { holder.release() }
    }
}
