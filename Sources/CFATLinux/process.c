#define _GNU_SOURCE
#include "CFATLinux.h"
#include <grp.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

void linux_name_thread(const char *name) { prctl(PR_SET_NAME, name); }
pid_t linux_fork(void) { return fork(); }
int linux_enter_mount_namespace(int file) { return setns(file, CLONE_NEWNS); }
int linux_sync_file_system(int file) { return syncfs(file); }

// The kernel hands on a robust mutex when its owner dies, even if other threads keep that process from ending.
void *linux_mark_thread_life(void) {
    pthread_mutex_t *mutex = mmap(NULL, sizeof *mutex, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (mutex == MAP_FAILED) return NULL;
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    return pthread_mutex_init(mutex, &kind) || pthread_mutex_lock(mutex) ? NULL : mutex;
}

void linux_await_thread_death(void *mark) { pthread_mutex_lock(mark); }

int linux_limit_privileges(int may_unmount, int may_override) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct had[2];
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_capget, &header, had)) return -1;
    uint32_t wanted = (may_unmount ? 1 << CAP_SYS_ADMIN | 1 << CAP_DAC_READ_SEARCH : 0) | (may_override ? 1 << CAP_DAC_OVERRIDE : 0);
    struct __user_cap_data_struct kept[2] = {{.effective = wanted & had->permitted, .permitted = wanted & had->permitted}};
    return syscall(SYS_capset, &header, kept);
}

int linux_become(uid_t user, gid_t group, const gid_t *groups, size_t count) {
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++) {}
    return setgroups(count, groups) || setresgid(group, group, group) || setresuid(user, user, user) ? -1 : 0;
}
