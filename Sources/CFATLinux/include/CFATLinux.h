// The parts of Linux that Swift's Glibc module cannot see: GNU extensions, macros and variadic calls.
#pragma once
#include <malloc.h>
#include <stdint.h>
#include <sys/eventfd.h>
#include <sys/sysmacros.h>
#include <sys/types.h>

extern const int linux_o_direct, linux_o_path;

int linux_sector_size(int device, int *size);
int linux_is_read_only(int device, int *answer);
int linux_disk_sequence(int device, uint64_t *sequence);
int linux_reread_partitions(int device);
int linux_resize_partition(int device, int number, int64_t start, int64_t length);
// Sends a SCSI drive SYNCHRONIZE CACHE. Returns 0 if the drive has carried it out.
int linux_synchronize_cache(int device);
int linux_discard(int device, uint64_t offset, uint64_t length);
int linux_reserve(int file, off_t offset, off_t length);
int linux_punch_hole(int file, off_t offset, off_t length);

ssize_t linux_copy_range(int from, off_t offset, int to, off_t target, size_t length);
int linux_memory_file(const char *name);
int linux_rename_without_replacing(int from_folder, const char *from, int to_folder, const char *to);

void linux_name_thread(const char *name);
pid_t linux_fork(void);
int linux_enter_mount_namespace(int file);
// Returns a mark by which a process that is forked later can wait for the calling thread to die, or NULL.
void *linux_mark_thread_life(void);
void linux_await_thread_death(void *mark);
int linux_sync_file_system(int file);

int linux_become(uid_t user, gid_t group, const gid_t *groups, size_t count);
// Gives up, for good, every capability but those that it takes to unmount, and to use anybody's file or socket.
int linux_limit_privileges(int may_unmount, int may_override);

// Rules that forbid every file, until some are allowed. Fails if the kernel lacks Landlock.
int linux_make_file_rules(void);
void linux_allow_files(int rules, int file, int writes);
// Each has the calls of those before it.
enum linux_calls { LINUX_CALLS_OF_DRIVER, LINUX_CALLS_OF_READER, LINUX_CALLS_OF_SAVER };
// These two follow the limiting of privileges. The second fails if the kernel lacks seccomp.
int linux_impose_file_rules(int rules);
int linux_filter_calls(enum linux_calls calls);

int linux_accept(int socket);
int linux_peer_user(int socket, uid_t *user);
// One message, and with it a descriptor or -1.
ssize_t linux_send_with_file(int socket, const void *bytes, size_t length, int file);
ssize_t linux_receive_with_file(int socket, void *bytes, size_t room, int *file);

// Open-file-description locks. `type` is F_RDLCK, F_WRLCK or F_UNLCK. Neither call waits.
int linux_set_lock(int file, int type, off_t start, off_t length);
// Returns 1, and changes the range to that of a lock in the way, if there is one.
int linux_find_lock(int file, int type, off_t *start, off_t *length);
