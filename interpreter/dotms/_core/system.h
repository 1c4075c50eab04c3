// All that the core needs from the operating system.
#pragma once

#include <stdbool.h>
#include <stddef.h>

double seconds_now(void);
double seconds_lately(void);  // May lag by a few milliseconds, but is cheap enough to read after every step.

typedef struct Thread Thread;

// Null if the system refuses. The thread gets no signals: they stay with Python's threads.
Thread *thread_start(void (*run)(Thread *self, void *argument), void *argument);
void thread_join(Thread *thread);  // Also frees it.
void thread_yield(void);

// Sleep until woken. A wake that comes first is kept.
void thread_sleep(Thread *self);
void thread_wake(Thread *thread);

// Differs from what it was before this process was forked. Threads do not survive a fork.
unsigned forks_so_far(void);

// What a program cannot ask the processor itself.
bool system_has_dot_products(void);    // On ARM64.
bool system_enables_avx512_late(void);  // macOS saves those registers only once a thread has used them.
size_t system_l2_bytes(void);          // For each core; 0 if unknown.
