#define _GNU_SOURCE
#include "CLinux.h"
#include <sys/prctl.h>
#include <unistd.h>

void linux_name_thread(const char *name) { prctl(PR_SET_NAME, name); }
pid_t linux_fork(void) { return fork(); }
