/* The ops of models for images, other than convolutions and norms. */
#include "cases.h"
#include "graph/ops/reshape.h"

static void reshapes(case_visitor *visitor) {
    CASE(visitor, &F32(3, 70), .in = {IN(NORMAL, 3, 2, 5, 7)});
}

const op_cases image_cases[] = {
    {&et_op_reshape, reshapes, EXACT},
    {NULL, NULL, 0},
};
