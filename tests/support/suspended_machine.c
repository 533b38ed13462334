// Preloaded, `suspend` stops the monotonic clock for 0.3 s while the processor's ticks go on.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

static long slept_ns;

static long awake_ns(clockid_t clock) {
    static int (*real)(clockid_t, struct timespec*);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    struct timespec now = {0, 0};
    real(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec - (clock == CLOCK_MONOTONIC ? slept_ns : 0);
}

int clock_gettime(clockid_t clock, struct timespec* now) {
    const long ns = awake_ns(clock);
    *now = (struct timespec){ns / 1000000000, ns % 1000000000};
    return 0;
}

void suspend(void) {
    const long before_ns = awake_ns(CLOCK_MONOTONIC);
    nanosleep(&(struct timespec){0, 300000000}, NULL);
    slept_ns += awake_ns(CLOCK_MONOTONIC) - before_ns;
}
