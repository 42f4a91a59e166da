import FATSupport
import Testing

@testable import FATMount

struct MountOptionsTests {
    @Test func `Async does not take back dirsync`() throws {
        #expect(try MountOptions(parsing: ["dirsync,async"]).volume.isSynchronous)
    }

    @Test func `Each option reaches its setting`() throws {
        let options = try MountOptions(parsing: [
            "ro,sync,discard,strict,flush,showexec,rodir,uid=7,gid=root,dmask=027,fmask=0137",
            "shortname=winnt,time_offset=-90,errors=continue,cache=8M,nosuid,allow_other",
        ])
        let (volume, permissions) = (options.volume, options.permissions)
        #expect(volume.isReadOnly && volume.isSynchronous && volume.discards && !volume.stopsAtDamage)
        #expect(volume.shortNames == .winnt && volume.zone == .fixed(secondsEast: -5400) && volume.cacheSize == 8 << 20)
        #expect(permissions.isStrict && permissions.showsPrograms && permissions.protectsFolders)
        #expect((permissions.user, permissions.group) == (7, 0))
        #expect((permissions.folderMask, permissions.fileMask) == (0o027, 0o137))
        #expect(options.commitsOnClose && options.kernelOptions == ["nosuid", "allow_other"])
    }

    @Test func `A later option overrides an earlier one`() throws {
        let options = try MountOptions(parsing: [
            "ro,sync,discard,strict,flush,umask=077,time_offset=60,errors=continue",
            "rw,async,nodiscard,quiet,flush=0,fmask=111,tz=UTC,errors=remount-ro",
        ])
        let (volume, permissions) = (options.volume, options.permissions)
        #expect(!volume.isReadOnly && !volume.isSynchronous && !volume.discards && volume.stopsAtDamage)
        #expect(!permissions.isStrict && !options.commitsOnClose && volume.zone == .fixed(secondsEast: 0))
        #expect((permissions.folderMask, permissions.fileMask) == (0o077, 0o111))
    }

    @Test(arguments: [
        "", ",,", "defaults,noauto,nofail,_netdev,x-gvfs-show,X-mount.mkdir,comment=a", "iocharset=UTF-8",
        "iocharset=iso8859-1,utf8", "check=n,usefree,relatime,allow_utime=22", "codepage=932",
    ])
    func `What fstab lines carry is taken, and kept from the kernel`(list: String) throws {
        #expect(try MountOptions(parsing: [list]).kernelOptions.isEmpty)
    }

    @Test(arguments: MountOptionGuide.completions)
    func `Every option that is offered is understood`(offer: String) throws {
        let samples = ["cache=": "8M", "codepage=": "850"]
        _ = try MountRequest(parsing: [offer + (offer.hasSuffix("=") ? samples[offer] ?? "0" : "")])
    }

    @Test func `A comma within quotes does not end an option`() throws {
        let context = #"context="system_u:object_r:a_t:s0:c1,c2""#
        #expect(try MountOptions(parsing: [context + ",nodev"]).kernelOptions == [context, "nodev"])
    }

    @Test(arguments: [
        ("umaks=022", "Did you mean 'umask'?"), ("ro=1", "'ro' takes no value"), ("uid", "uid= takes a user"),
        ("uid=no-such-user", "uid=no-such-user"), ("gid=-1", "gid=-1"), ("umask=8", "octal"), ("fmask=1000", "octal"),
        ("uid=4294967295", "takes a user"), ("gid=4294967295", "takes a group"), ("nosuid=0", "takes no value"),
        ("codepage=1", "code page"), ("iocharset=koi8-r", "iocharset=utf8"), ("utf8=0", "always UTF-8"),
        ("shortname=dos", "winnt"), ("tz=CET", "takes UTC"), ("time_offset=1441", "minutes"),
        ("board=pico", "uf2"), ("errors=ignore", "remount-ro"), ("cache=1K", "4M"), ("check=strict", "relaxed"),
        ("nocase", "not supported"),
        ("a\u{1B}[2J", #"a\u{1b}[2J"#),
    ])
    func `A bad option is refused by name`(list: String, cause: String) {
        let error = #expect(throws: VolumeError.self) { try MountOptions(parsing: [list]) }
        #expect(error?.description.contains(cause) == true, "\(error?.description ?? "")")
    }
}
