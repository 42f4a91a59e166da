#define _GNU_SOURCE
#include "CFATLinux.h"
#include "requests.h"
#include <fcntl.h>
#include <linux/blkpg.h>
#include <scsi/scsi.h>
#include <scsi/sg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

const int linux_o_direct = O_DIRECT, linux_o_path = O_PATH;

int linux_sector_size(int device, int *size) { return ioctl(device, BLKSSZGET, size); }
int linux_is_read_only(int device, int *answer) { return ioctl(device, BLKROGET, answer); }
int linux_disk_sequence(int device, uint64_t *sequence) { return ioctl(device, BLKGETDISKSEQ, sequence); }
int linux_reread_partitions(int device) { return ioctl(device, BLKRRPART); }

int linux_resize_partition(int device, int number, int64_t start, int64_t length) {
    struct blkpg_partition partition = {.start = start, .length = length, .pno = number};
    struct blkpg_ioctl_arg request = {.op = BLKPG_RESIZE_PARTITION, .datalen = sizeof partition, .data = &partition};
    return ioctl(device, BLKPG, &request);
}

int linux_synchronize_cache(int device) {
    unsigned char command[10] = {SYNCHRONIZE_CACHE};
    sg_io_hdr_t order = {
        .interface_id = 'S', .dxfer_direction = SG_DXFER_NONE, .cmd_len = sizeof command, .cmdp = command, .timeout = 10000};
    return ioctl(device, SG_IO, &order) || (order.info & SG_INFO_OK_MASK) != SG_INFO_OK ? -1 : 0;
}

int linux_discard(int device, uint64_t offset, uint64_t length) {
    uint64_t range[2] = {offset, length};
    return ioctl(device, BLKDISCARD, range);
}

int linux_reserve(int file, off_t offset, off_t length) { return fallocate(file, FALLOC_FL_KEEP_SIZE, offset, length); }

int linux_punch_hole(int file, off_t offset, off_t length) {
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
}

int linux_memory_file(const char *name) { return memfd_create(name, MFD_CLOEXEC); }

ssize_t linux_copy_range(int from, off_t offset, int to, off_t target, size_t length) {
    return copy_file_range(from, &offset, to, &target, length, 0);
}

int linux_rename_without_replacing(int from_folder, const char *from, int to_folder, const char *to) {
    return renameat2(from_folder, from, to_folder, to, RENAME_NOREPLACE);
}

int linux_set_lock(int file, int type, off_t start, off_t length) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    return fcntl(file, F_OFD_SETLK, &lock);
}

int linux_find_lock(int file, int type, off_t *start, off_t *length) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = *start, .l_len = *length};
    if (fcntl(file, F_OFD_GETLK, &lock) != 0) return -1;
    *start = lock.l_start;
    *length = lock.l_len;
    return lock.l_type != F_UNLCK;
}
