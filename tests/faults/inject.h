/* Stands between Etude and the C library (the linker's --wrap), and makes a chosen call fail. */
#ifndef ET_TESTS_FAULTS_INJECT_H
#define ET_TESTS_FAULTS_INJECT_H

#include <stdbool.h>

typedef enum {
    FAULT_ALLOCATION, /* fails with ENOMEM; Jansson's count too */
    FAULT_WRITE,      /* anything that changes the disk; fails with ENOSPC */
    FAULT_KINDS
} fault_kind;

typedef struct {
    fault_kind kind;
    long call;    /* from 1; 0 fails none */
    bool lasting; /* every later call fails too */
    bool traced;  /* prints the stack of the first failing call, under the address sanitizer */
} fault;

/* Calls are counted, and may fail, between these two. The second returns their count. */
void fault_arm(fault chosen);
long fault_disarm(void);

/* Mappings that were made and not undone, which the leak sanitizer does not see. */
long fault_open_mappings(void);

#endif
