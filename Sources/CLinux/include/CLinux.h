// The parts of Linux that Swift's Glibc module cannot see: GNU extensions, macros and variadic calls.
#pragma once
#include <stdint.h>
#include <sys/types.h>

extern const int linux_o_direct;

int linux_sector_size(int device, int *size);
int linux_is_read_only(int device, int *answer);
int linux_disk_sequence(int device, uint64_t *sequence);
int linux_discard(int device, uint64_t offset, uint64_t length);
int linux_punch_hole(int file, off_t offset, off_t length);

void linux_name_thread(const char *name);
pid_t linux_fork(void);

// Converts between character sets with iconv. Returns the length of the output, or -1.
ssize_t linux_convert_text(const char *from, const char *to, const void *input, size_t length, void *output, size_t room);
