// Keeps a function a function, under its own name.
#define APART __attribute__((noipa))

// Each step waits for the one before, so its time does not depend on where the loop lies.
static inline __attribute__((always_inline)) unsigned long churn(long steps) {
    unsigned long state = 1;
    for (long step = 0; step < steps; step++) state = (state ^ state >> 7) * 6364136223846793005UL;
    return state;
}
