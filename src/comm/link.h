/* What a link between workers costs, and times and bandwidths as users write them. */
#ifndef ET_COMM_LINK_H
#define ET_COMM_LINK_H

#include <stdbool.h>

typedef struct {
    double latency;   /* seconds */
    double bandwidth; /* bytes per second, each way */
} et_network;

/* A positive time such as 20us, 1.5ms, 90s, 10m or 2h; a plain number is seconds. */
bool et_parse_seconds(const char *text, double *seconds);
/* Per second, such as 10Gbit, 100Mbps or 1.2GB; a plain number is bytes. */
bool et_parse_bandwidth(const char *text, double *bytes);

#endif
