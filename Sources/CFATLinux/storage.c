#define _GNU_SOURCE
#include "CFATLinux.h"
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#ifndef BLKGETDISKSEQ
#define BLKGETDISKSEQ _IOR(0x12, 128, uint64_t)
#endif

const int linux_o_direct = O_DIRECT;

int linux_sector_size(int device, int *size) { return ioctl(device, BLKSSZGET, size); }
int linux_is_read_only(int device, int *answer) { return ioctl(device, BLKROGET, answer); }
int linux_disk_sequence(int device, uint64_t *sequence) { return ioctl(device, BLKGETDISKSEQ, sequence); }

int linux_discard(int device, uint64_t offset, uint64_t length) {
    uint64_t range[2] = {offset, length};
    return ioctl(device, BLKDISCARD, range);
}

int linux_punch_hole(int file, off_t offset, off_t length) {
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
}
