// The calls of workloads.Jobs.counts, for uftrace to record. Arguments: flows, and rounds in each.

#include <stdlib.h>

static long add(long sum, int amount) { return sum + amount; }

static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

static long counts(int rounds) {
    long sum = 0;
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < 1000; i++) {
            sum = add(sum, i);
        }
        sum += fib(10);
    }
    return sum;
}

int main(int count, char **words) {
    if (count != 3) {
        return 2;
    }
    for (int flows = atoi(words[1]); flows > 0; flows--) {
        counts(atoi(words[2]));
    }
    return 0;
}
