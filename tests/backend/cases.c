#include "cases.h"

#include "case_families.h"

#include <stdlib.h>

#define DECLARE(family) extern const op_cases family##_cases[];
#define LIST(family) family##_cases,
CASE_FAMILIES(DECLARE)

const op_cases *cases_at(size_t index) {
    static const op_cases *const tables[] = {CASE_FAMILIES(LIST)};
    for (size_t i = 0; i < ET_COUNT(tables); i++)
        for (const op_cases *row = tables[i]; row->op; row++)
            if (is_wanted(row->op) && index-- == 0) return row;
    return NULL;
}

bool is_wanted(const et_op *op) {
    const char *part = getenv("ETUDE_TEST_OP");
    return !part || strstr(op->name, part);
}

int visit_cases(const op_cases *row, void (*visit)(const op_case *, case_visitor *), const void *user) {
    case_visitor visitor = {.visit = visit, .user = user, .op = row->op, .tolerance = row->tolerance};
    row->generate(&visitor);
    return visitor.checked;
}
