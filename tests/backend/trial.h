/* One case in memory: all of its tensors in one image, with guards of junk between them. Outputs start as
 * junk too. The junk is a signalling NaN, so reading it spoils a result and any arithmetic on it changes its
 * bits. */
#ifndef ET_TESTS_BACKEND_TRIAL_H
#define ET_TESTS_BACKEND_TRIAL_H

#include "cases.h"
#include "support/devices.h"

enum {
    SLOT_IMAGE = 1,
    MAX_TENSORS = 2 * MAX_INPUTS + ET_MAX_OUTPUTS + 1
};

typedef struct {
    et_shape shape; /* rank 0: absent */
    size_t offset;
    bool written;
} placed;

typedef struct {
    const op_case *one;
    bool backward;
    char name[400];
    /* The inputs, the outputs and, for a backward pass, the first output's gradient and then the inputs'. */
    placed tensors[MAX_TENSORS];
    size_t bytes;
    char *image;
} trial;

enum {
    FIRST_OUTPUT = MAX_INPUTS,
    OUTPUT_GRADIENT = FIRST_OUTPUT + ET_MAX_OUTPUTS,
    FIRST_GRADIENT
};

void trial_open(trial *t, const op_case *one, bool backward);
void trial_close(trial *t);

static inline float *trial_floats(const trial *t, char *image, int tensor) {
    return (float *)(image + t->tensors[tensor].offset);
}

/* All of the device's threads share each step, however small. */
et_status trial_plan(et_plan **out, const trial *t, et_device *device, et_error *err);
/* Runs on a copy of the image, which the caller frees. Asserts nothing, so any thread may call it. */
et_status trial_try(char **out, const trial *t, et_device *device, et_plan *plan, et_error *err);
/* Plans and runs, and frees the device. Fails if anything but a result has changed. */
char *trial_run(const trial *t, et_device *device);

void assert_results_near(const trial *t, const char *actual, const char *expected, double tolerance,
                         const char *setting);

#endif
