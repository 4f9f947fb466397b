/* Times opening a table whose store is built, beside a plain hash of its file on one thread. */
#include "base/file.h"
#include "base/machine.h"
#include "data/table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ROUNDS = 5
};

static et_status measure(const json_t *path, int threads, et_error *err) {
    double hashing = INFINITY, opening = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = et_now();
        et_blob file;
        ET_TRY(et_blob_open(&file, json_string_value(path), err));
        et_digest_of(file.data, file.size, 0);
        et_blob_close(&file);
        double hashed = et_now();
        et_table *table;
        ET_TRY(et_table_open(&table, path, NULL, threads, NULL, err));
        opening = fmin(opening, et_now() - hashed);
        hashing = fmin(hashing, hashed - start);
        et_table_free(table);
    }
    printf("{\"hash\": %f, \"open\": %f}\n", hashing, opening);
    return ET_OK;
}

int main(int argc, char **argv) {
    et_error err = {"usage: open_table FILE THREADS"};
    json_t *path = argc == 3 ? json_string(argv[1]) : NULL;
    et_status status = path ? measure(path, (int)strtol(argv[2], NULL, 10), &err) : ET_INVALID;
    json_decref(path);
    if (status != ET_OK) fprintf(stderr, "%s\n", err.message);
    return (int)status;
}
