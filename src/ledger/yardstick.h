/* A fixed loop of multiply-adds on the processor's widest vectors. It shares nothing with the kernels, so its
 * rate tells a slower machine from a slower program. */
#ifndef ET_LEDGER_YARDSTICK_H
#define ET_LEDGER_YARDSTICK_H

/* The calling thread's FLOP/s, over some twenty microseconds. */
double et_yardstick_rate(void);

#endif
