import CFATFuse
import FATSupport
import Glibc

/// Runs a handler, and replies for it if it throws.
private func serve(_ pointer: fuse_req_t?, _ handler: (Session, Request) throws -> Void) {
    let (session, request) = (Session.behind(fuse_req_userdata(pointer)), Request(pointer: pointer))
    do { try handler(session, request) } catch {
        if let error = error as? VolumeError { session.hints.note(error) }
        request.fail((error as? VolumeError)?.errno ?? EIO)
    }
}

extension Session {
    fileprivate static func behind(_ context: UnsafeMutableRawPointer?) -> Session {
        Unmanaged<Session>.fromOpaque(context!).takeUnretainedValue()
    }

    /// What libfuse calls. It never passes a null pointer for a file or for attributes where these use one.
    ///
    /// There are no extended attributes on purpose: offering any would cost a request before every write.
    static var operations: fuse_lowlevel_ops {
        var table = fuse_lowlevel_ops()
        table.`init` = { context, connection in
            // Version 7.41 came with Linux 6.12. Before 6.11, a store could leave old memory after a file's end.
            Session.behind(context).data.mayOfferContent = connection?.pointee.proto_minor ?? 0 >= 41
            cfuse_decline(connection, UInt32(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO))
            // Asynchronous writes would share a few slots with the page reads that they may have to wait for.
            // And the kernel would send no fsync after one that asks for it.
            cfuse_decline(connection, UInt32(FUSE_CAP_ASYNC_DIO))
            // Requests would go around our loop, and so around the permission check.
            cfuse_decline_io_uring(connection)
            connection?.pointee.max_write = UInt32(RequestLoop.largestTransfer)
        }
        table.destroy = { Session.behind($0).onDestroy() }

        table.lookup = { request, parent, name in serve(request) { try $0.names.lookup($1, name, in: parent) } }
        table.forget = { request, inode, count in
            Session.behind(fuse_req_userdata(request)).view.forget(inode, count: count)
            fuse_reply_none(request)
        }
        table.forget_multi = { request, count, list in
            let view = Session.behind(fuse_req_userdata(request)).view
            for item in UnsafeBufferPointer(start: list, count: count) { view.forget(item.ino, count: item.nlookup) }
            fuse_reply_none(request)
        }
        table.mknod = { request, parent, name, mode, _ in
            serve(request) { try $0.names.make($1, at: Place(parent, name), mode: mode) }
        }
        table.mkdir = { request, parent, name, _ in
            serve(request) { try $0.names.make($1, at: Place(parent, name), mode: S_IFDIR) }
        }
        table.unlink = { request, parent, name in
            serve(request) { try $0.names.remove($1, at: Place(parent, name), isFolder: false) }
        }
        table.rmdir = { request, parent, name in
            serve(request) { try $0.names.remove($1, at: Place(parent, name), isFolder: true) }
        }
        table.rename = { request, parent, name, newParent, newName, flags in
            serve(request) {
                try $0.names.rename($1, from: Place(parent, name), to: Place(newParent, newName), flags: flags)
            }
        }
        table.symlink = { request, target, parent, name in
            serve(request) { try $0.names.makeLink($1, at: Place(parent, name), to: target) }
        }
        table.readlink = { request, inode in serve(request) { try $0.names.readLink($1, inode) } }
        table.link = { request, _, _, _ in Request(pointer: request).fail(EPERM) }
        table.opendir = { request, inode, file in serve(request) { try $0.names.openFolder($1, inode, file!.pointee) } }
        table.releasedir = { request, inode, _ in serve(request) { $0.names.releaseFolder($1, inode) } }
        table.readdir = { request, inode, room, offset, _ in
            serve(request) { try $0.names.list($1, inode, room: room, offset: offset, withAttributes: false) }
        }
        table.readdirplus = { request, inode, room, offset, _ in
            serve(request) { try $0.names.list($1, inode, room: room, offset: offset, withAttributes: true) }
        }

        table.getattr = { request, inode, _ in serve(request) { try $0.attributes.get($1, inode) } }
        table.setattr = { request, inode, new, fields, file in
            let handle = file.map { Handle(rawValue: $0.pointee.fh) }
            serve(request) { try $0.attributes.set($1, inode, to: new!.pointee, fields: fields, handle: handle) }
        }
        table.statfs = { request, _ in serve(request) { try $0.controls.describeVolume($1) } }
        table.ioctl = { request, inode, command, _, _, _, input, count, _ in
            serve(request) {
                try $0.controls.control($1, inode, command: command, input: .init(start: input, count: count))
            }
        }

        table.open = { request, inode, file in serve(request) { try $0.files.open($1, inode, file!.pointee) } }
        table.create = { request, parent, name, mode, file in
            serve(request) { try $0.files.create($1, at: Place(parent, name), mode: mode, file!.pointee) }
        }
        table.read = { request, inode, count, offset, _ in
            serve(request) { try $0.data.read($1, inode, count: count, at: offset) }
        }
        table.write = { request, inode, bytes, count, offset, file in
            serve(request) {
                try $0.data.write($1, inode, .init(start: bytes, count: count), at: offset, file!.pointee)
            }
        }
        table.fallocate = { request, inode, mode, offset, count, file in
            serve(request) { try $0.data.allocate($1, inode, mode: mode, upTo: offset + count, file!.pointee) }
        }
        table.bmap = { request, inode, size, block in
            serve(request) { try $0.controls.locate($1, inode, block: block, size: size) }
        }
        table.flush = { request, inode, file in serve(request) { try $0.files.flush($1, inode, file!.pointee) } }
        table.release = { request, inode, file in serve(request) { try $0.files.release($1, inode, file!.pointee) } }
        table.fsync = { request, _, _, _ in serve(request) { try $0.files.sync($1) } }
        table.fsyncdir = { request, _, _, _ in serve(request) { try $0.files.sync($1) } }
        return table
    }
}
