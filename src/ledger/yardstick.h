/* Fixed loops that share nothing with the kernels, so that their rates tell a slower machine from a
 * slower program. */
#ifndef ET_LEDGER_YARDSTICK_H
#define ET_LEDGER_YARDSTICK_H

/* Per second, on one thread. */
typedef struct {
    double flops;        /* multiply-adds on the widest vectors, which follow the clock */
    double instructions; /* empty ones, which slow down whenever the core's other hardware thread is in use */
    double bytes;        /* taken from another thread's cache, which follow the cores' distance; 0 alone */
} et_rates;

/* The slowest thread's, when a team runs each loop at once for some ten microseconds. */
et_rates et_yardstick_run(int threads);

#endif
