/* A small schema in Ludwig's shape that uses every means of schema.h, and ways to run configs through it. */
#ifndef ET_TESTS_CONFIG_FIXTURE_H
#define ET_TESTS_CONFIG_FIXTURE_H

#include "config/config.h"
#include "support/check.h"

extern const et_schema fixture_schema;

/* Reads `yaml` as the file c.yaml, and fails the test if that is refused. */
et_config *fixture_read(const char *yaml);
/* Compares with JSON in which ' stands for ". */
void assert_json(const json_t *actual, const char *expected);

typedef struct {
    const char *yaml, *expected;
} example;

#endif
