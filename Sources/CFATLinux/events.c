#include "CFATLinux.h"
#include <sys/eventfd.h>

int linux_event_counter(void) { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }
