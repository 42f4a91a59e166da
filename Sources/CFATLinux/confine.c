#define _GNU_SOURCE
#include "CFATLinux.h"
#include "requests.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Older headers lack Landlock, or its later rights. Its calls have the same numbers on all our architectures.
enum { create_ruleset = 444, add_rule = 445, restrict_self = 446, ask_version = 1, path_beneath = 1 };
enum { write_file = 1 << 1, read_file = 1 << 2, read_folder = 1 << 3, remove_folder = 1 << 4, remove_file = 1 << 5 };
enum { make_folder = 1 << 7, make_file = 1 << 8, make_link = 1 << 12 };

int linux_make_file_rules(void) {
    long version = syscall(create_ruleset, NULL, 0, ask_version);
    if (version < 1) return -1;
    int file_rights = version >= 5 ? 16 : version >= 3 ? 15 : version == 2 ? 14 : 13;
    // A ruleset forbids all that it handles, unless a rule allows it.
    struct {
        uint64_t files, tcp, signals_and_sockets;
    } handled = {(1 << file_rights) - 1, version >= 4 ? 3 : 0, version >= 6 ? 3 : 0};
    return syscall(create_ruleset, &handled, sizeof handled, 0);
}

void linux_allow_files(int rules, int file, int writes) {
    struct stat status;
    if (fstat(file, &status)) return;
    struct __attribute__((packed)) {
        uint64_t rights;
        int32_t file;
    } rule = {read_file | (writes ? write_file : 0), file};
    int changes = remove_folder | remove_file | make_folder | make_file | make_link;
    if (S_ISDIR(status.st_mode)) rule.rights |= read_folder | (writes ? changes : 0);
    syscall(add_rule, rules, path_beneath, &rule, 0);
}

int linux_impose_file_rules(int rules) { return syscall(restrict_self, rules, 0); }

#if defined __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined __AARCH64EL__
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#ifndef ARCHITECTURE
int linux_filter_calls(enum linux_calls calls) { return errno = ENOSYS, -1; }
#else

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define IF_EQUAL(value, length) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, length)
#define ALLOW(call) IF_EQUAL(SYS_##call, 1), RETURN(SECCOMP_RET_ALLOW)
// Allows a call if the bits `mask` of one of its arguments are `value`.
#define ALLOW_IF(call, argument, mask, value)                                                             \
    IF_EQUAL(SYS_##call, 5), LOAD(args[argument]), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask), IF_EQUAL(value, 1), \
        RETURN(SECCOMP_RET_ALLOW), LOAD(nr)
#define ALLOW_ONLY(call, argument, value) ALLOW_IF(call, argument, ~0u, value)
#define REFUSE(call) IF_EQUAL(SYS_##call, 1), RETURN(SECCOMP_RET_ERRNO | EACCES)

// Newer releases of glibc use these, which older headers lack. Both architectures have the same numbers.
#ifndef SYS_faccessat2
#define SYS_faccessat2 439
#endif
static const unsigned tcgets2 = 0x802C542A, tcsets2 = 0x402C542B;

int linux_filter_calls(enum linux_calls calls) {
    struct sock_filter driver[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0),
        RETURN(SECCOMP_RET_KILL_PROCESS),
        LOAD(nr),

        // The descriptors that it has. A kernel before 5.11 tries these in order, so the busiest come first.
        ALLOW(read), ALLOW(writev), ALLOW(write), ALLOW(futex), ALLOW(pread64), ALLOW(pwrite64), ALLOW(ppoll),
        ALLOW(lseek), ALLOW(fdatasync), ALLOW(fallocate), ALLOW(close), ALLOW(dup3), ALLOW(eventfd2),
        ALLOW_ONLY(ioctl, 1, BLKGETDISKSEQ), ALLOW_ONLY(ioctl, 1, BLKDISCARD),
        ALLOW_ONLY(fcntl, 1, F_GETFD), ALLOW_ONLY(fcntl, 1, F_GETFL), ALLOW_ONLY(fcntl, 1, F_SETFL),
        ALLOW_ONLY(fcntl, 1, F_OFD_SETLK),

        // The sockets that it has. It can make no other, and send to no address.
        ALLOW(recvmsg), ALLOW(accept4), ALLOW(getsockopt), ALLOW(shutdown), ALLOW_ONLY(sendto, 5, 0),

        // Memory, but no new code.
        ALLOW_IF(mmap, 2, PROT_EXEC, 0), ALLOW_IF(mprotect, 2, PROT_EXEC, 0),
        ALLOW(munmap), ALLOW(mremap), ALLOW(madvise), ALLOW(brk),

        // Threads, but no process.
        ALLOW_IF(clone, 0, CLONE_THREAD, CLONE_THREAD), ALLOW_ONLY(prctl, 0, PR_SET_NAME),
        ALLOW(set_robust_list), ALLOW(rseq), ALLOW(sched_yield), ALLOW(sched_getaffinity), ALLOW(exit),

        // Signals, but only to itself.
        ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(rt_sigtimedwait), ALLOW(sigaltstack),
        ALLOW(restart_syscall), ALLOW(setitimer), ALLOW_ONLY(tgkill, 0, getpid()),

        ALLOW(clock_gettime), ALLOW(clock_nanosleep), ALLOW(getrandom), ALLOW(getpid), ALLOW(gettid), ALLOW(getuid),
        ALLOW(geteuid), ALLOW(setsid), ALLOW(exit_group),
#ifdef __x86_64__
        ALLOW(poll), ALLOW(dup2), ALLOW(alarm),
#endif
    };

    struct sock_filter reader[] = {
        ALLOW_IF(openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY), ALLOW(newfstatat), ALLOW(fstat), ALLOW(statx),
        ALLOW(getdents64), ALLOW(readlinkat), ALLOW(faccessat), ALLOW(faccessat2),
        ALLOW(getcwd), ALLOW(fadvise64),

        // What a command does with a medium, a serial port and its terminal.
        ALLOW(ftruncate), ALLOW(copy_file_range), ALLOW(flock), ALLOW_ONLY(fcntl, 1, F_OFD_GETLK),
        ALLOW_ONLY(fcntl, 1, F_DUPFD_CLOEXEC), ALLOW_ONLY(fcntl, 1, F_SETFD), ALLOW_ONLY(ioctl, 1, BLKSSZGET),
        ALLOW_ONLY(ioctl, 1, BLKROGET), ALLOW_ONLY(ioctl, 1, TIOCGWINSZ), ALLOW_ONLY(ioctl, 1, TCGETS),
        ALLOW_ONLY(ioctl, 1, TCSETS), ALLOW_ONLY(ioctl, 1, tcgets2), ALLOW_ONLY(ioctl, 1, tcsets2),

        // Swift's tasks, and waiting for a porter.
        ALLOW(epoll_create1), ALLOW(epoll_ctl), ALLOW(epoll_pwait), ALLOW(timerfd_create), ALLOW(timerfd_settime),
        ALLOW(sched_getparam), ALLOW(sched_getscheduler), ALLOW(sysinfo), ALLOW(getegid), ALLOW(wait4),
        IF_EQUAL(SYS_setpriority, 1), RETURN(SECCOMP_RET_ERRNO | 0),
#ifdef __x86_64__
        ALLOW(readlink), ALLOW(access), ALLOW(epoll_wait),
#endif
    };

    struct sock_filter saver[] = {
        // Nothing that it makes can run as its owner.
        ALLOW_IF(openat, 3, S_ISUID | S_ISGID, 0), ALLOW_IF(fchmod, 1, S_ISUID | S_ISGID, 0),
        ALLOW(mkdirat), ALLOW(symlinkat), ALLOW(unlinkat), ALLOW(renameat), ALLOW(renameat2), ALLOW(utimensat),
        ALLOW(fsync), ALLOW(syncfs), ALLOW(sync),
        // To ask whether the author of a draft still lives.
        ALLOW_ONLY(kill, 1, 0),
#ifdef __x86_64__
        ALLOW(mkdir),
#endif
    };

    struct sock_filter rest[] = {
        // On this error a command turns to its porter.
        REFUSE(openat), REFUSE(unlinkat),
        // On this one glibc turns to an older call, as from clone3, whose flags a filter cannot see, to clone.
        RETURN(SECCOMP_RET_ERRNO | ENOSYS),
    };

    struct sock_filter steps[(sizeof driver + sizeof reader + sizeof saver + sizeof rest) / sizeof *rest];
    struct sock_filter *end = mempcpy(steps, driver, sizeof driver);
    if (calls >= LINUX_CALLS_OF_READER) end = mempcpy(end, reader, sizeof reader);
    if (calls >= LINUX_CALLS_OF_SAVER) end = mempcpy(end, saver, sizeof saver);
    end = mempcpy(end, rest, sizeof rest);
    struct sock_fprog program = {end - steps, steps};
    // Before Linux 5.16, any filter would also turn off the processor's speculation, and slow every request.
    int flags = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) ? -1 : 0;
}
#endif
