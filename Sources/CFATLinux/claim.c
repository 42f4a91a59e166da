#define _GNU_SOURCE
#include "CFATLinux.h"
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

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

unsigned linux_device_major(dev_t device) { return major(device); }
unsigned linux_device_minor(dev_t device) { return minor(device); }
int linux_reread_partitions(int device) { return ioctl(device, BLKRRPART); }
