/* An axis: where values fall along it, and its round marks. */
#ifndef ET_REPORT_PAGE_SCALE_H
#define ET_REPORT_PAGE_SCALE_H

#include "report/display.h"

enum {
    ET_SCALE_FROM_ZERO = 1 << 0,
    ET_SCALE_WHOLE = 1 << 1,  /* marks are whole numbers */
    ET_SCALE_MAY_LOG = 1 << 2 /* logarithmic, if the values are positive and far apart */
};

/* Set `flags`, zero the rest, and include every value before placing any. */
typedef struct {
    unsigned flags;
    bool has_values;
    double least, most;
} et_scale;

/* Whether a value can be drawn: it is a number, and small enough for differences to be finite. */
bool et_is_drawable(double value);

void et_scale_include(et_scale *scale, double value);
/* From 0 to 1, with a margin at each end that is not zero. */
double et_scale_place(const et_scale *scale, double value);

typedef struct {
    int count;
    struct {
        double place;
        et_figure label;
    } items[12];
} et_marks;

et_marks et_scale_marks(const et_scale *scale);

#endif
