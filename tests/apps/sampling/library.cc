// What `split.c` loads late, and the native methods of `Work.java`.

#include <fcntl.h>
#include <setjmp.h>
#include <unistd.h>

#include <stdexcept>

#include "churn.h"

namespace shop {

static APART unsigned long heavy(long steps) { return churn(steps); }

APART int open_and_close() {
    int file = open("/etc/passwd", O_RDONLY);
    return close(file) + 1;
}

// It ends by jumping to the other.
APART int pass_on() { return open_and_close(); }

// And this by jumping to another library.
APART int hand_over() { return getuid(); }

APART int fail(int number) {
    if (number % 2 == 1) throw std::runtime_error("odd");
    return number;
}

APART int fail_through(int number) { return fail(number) + 1; }

static jmp_buf landing;

APART int leap(int number) {
    if (number % 2 == 1) longjmp(landing, 1);
    return number;
}

APART int leap_through(int number) { return leap(number) + 1; }

APART int choose(int number) {
    switch (number % 7) {
        case 0: return number * 3;
        case 1: return number ^ 5;
        case 2: return number / 9;
        case 3: return number + 77;
        case 4: return number << 3;
        case 5: return open_and_close();
        default: return 1;
    }
}

}  // namespace shop

extern "C" {

unsigned long enter_library(long steps) { return shop::heavy(steps) + 1; }

// After each way out of the inner functions comes a syscall, which is none of theirs.
int Java_sampling_Work_leave(void *, void *, int number) {
    volatile int sum = shop::pass_on() + shop::choose(number);
    shop::hand_over();
    try {
        sum = sum + shop::fail_through(number);
    } catch (const std::runtime_error &) {
        sum = sum + 1000;
    }
    getppid();
    if (setjmp(shop::landing) == 0) sum = sum + shop::leap_through(number);
    else sum = sum + 1000000;
    getppid();
    return sum;
}

int Java_sampling_Work_quick(void *, void *, int number) { return shop::choose(7 * number); }
}
