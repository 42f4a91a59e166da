#define _GNU_SOURCE
#include "CFATLinux.h"
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

int linux_memory_file(const char *name) { return memfd_create(name, MFD_CLOEXEC); }

int linux_rename_without_replacing(const char *from, const char *to) {
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
}
