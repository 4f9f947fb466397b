#include "tune/brackets.h"

#include <math.h>

int et_bracket_count(int64_t most_epochs, double factor) {
    int count = 0;
    while (pow(factor, count) <= (double)most_epochs) count++;
    return count;
}
