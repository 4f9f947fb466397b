/* A chart of series over two axes. Its size on the page is bounded for each series, however many points. */
#ifndef ET_REPORT_PAGE_CHART_H
#define ET_REPORT_PAGE_CHART_H

#include "base/pool.h"
#include "report/page/html.h"
#include "report/page/scale.h"

enum {
    ET_PLOT_UNITS = 1000, /* along each side, in a path */
    ET_FAINT = -1         /* a colour for the background */
};

typedef enum {
    ET_LINE,
    ET_DASHES,
    ET_DOTS,
    ET_AREA /* down to the bottom, over the series before it */
} et_stroke;

typedef struct et_series et_series;

/* Set the fields above the gap and zero the rest. Its texts are lent until it is drawn. */
typedef struct {
    const char *title, *x_name, *note;
    et_scale x, y;
    et_card_width width;

    et_pool pool;
    et_series *series;
    size_t count;
    bool failed;
} et_chart;

/* Begins a series, which is drawn over those before it. One with a NULL name is not in the legend. */
void et_chart_series(et_chart *chart, const char *name, et_stroke stroke, int colour);
/* Adds to the latest series, unless the point cannot be drawn. */
void et_chart_point(et_chart *chart, double x, double y);
/* Appends the chart as a card, or nothing if it has no point, and frees it. */
void et_chart_draw(et_text *page, et_chart *chart);

#endif
