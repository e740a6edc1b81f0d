// Does three parts of work in a library that it loads late, and one part itself, on two new threads.
// A line on stdin is a command and a number.

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "churn.h"

static long millions;
static unsigned long (*heavy)(long);
static volatile unsigned long sink;

static APART unsigned long light(long steps) { return churn(steps); }

static APART void *first_thread(void *unused) {
    sink = heavy(3 * millions * 1000000);
    return unused;
}

static APART void *second_thread(void *unused) {
    sink = light(millions * 1000000);
    return unused;
}

static APART int compare(const void *one, const void *other) {
    sink = light(100000);
    return *(const int *)one - *(const int *)other;
}

static APART void sort(void) {
    int numbers[] = {3, 1, 4, 1, 5, 9, 2, 6};
    qsort(numbers, 8, sizeof *numbers, compare);
    sink = numbers[0];
}

static APART void handle(int number) { sink = light(millions * 1000000) + number; }

static APART void descend(int levels) {
    volatile char room[1000];
    room[0] = 1;
    if (levels > 0) descend(levels - 1);
    else sink = light(millions * 1000000);
    sink = room[0];
}

// The kernel cannot copy that page meanwhile, as when it is swapped out or being moved.
static APART void without(void *page) {
    mprotect(page, 4096, PROT_NONE);
    sink = light(millions * 1000000);
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
    sink++;
}

static APART void lose_return_address(void) {
    volatile char room[3 * 4096];
    room[0] = 1;
    without((void *)(((unsigned long)__builtin_frame_address(0) + 8) & ~4095UL));
    sink = room[0];
}

// It has no unwind table, and its frame pointer is no pointer.
void hide(long steps);
__asm__(".text; .type hide, @function; hide: push %rbp; mov $1, %ebp; 1: dec %rdi; jnz 1b; pop %rbp; ret; .size hide, . - hide");

static long long nanos(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// In nanoseconds: the gaps in a run of readings of the clock, which is what interrupts took of it.
static APART long long interrupted(long long duration) {
    long long last = nanos(), end = last + duration, taken = 0;
    while (last < end) {
        long long now = nanos();
        if (now - last > 500) taken += now - last;
        last = now;
    }
    return taken;
}

int main(int count, char **arguments) {
    char command[20];
    puts("ready");
    while (fflush(stdout), scanf("%19s %ld", command, &millions) == 2) {
        long long result = 0;
        if (strcmp(command, "split") == 0 && count > 1) {
            pthread_t first, second;
            heavy = (unsigned long (*)(long))dlsym(dlopen(arguments[1], RTLD_NOW), "enter_library");
            pthread_create(&first, NULL, first_thread, NULL);
            pthread_create(&second, NULL, second_thread, NULL);
            pthread_join(first, NULL);
            pthread_join(second, NULL);
        } else if (strcmp(command, "sort") == 0) {
            for (long round = 0; round < millions; round++) sort();
        } else if (strcmp(command, "signal") == 0) {
            signal(SIGUSR1, handle);
            raise(SIGUSR1);
        } else if (strcmp(command, "deep") == 0) {
            descend(100);
        } else if (strcmp(command, "absent") == 0) {
            lose_return_address();
        } else if (strcmp(command, "hide") == 0) {
            hide(millions * 1000000);
        } else if (strcmp(command, "interrupted") == 0) {
            result = interrupted(millions * 1000000);
        }
        printf("done %lld\n", result);
    }
    return 7;
}
