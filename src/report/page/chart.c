/* Paths stretch with the card, while labels and strokes keep their size. */
#include "report/page/chart.h"

#include <math.h>

enum {
    MOST_VERTICES = 1100,
    MOST_FAINT_VERTICES = 60,
    FEW_VERTICES = 3, /* a line with no more gets dots too */
    DOT_SPACING = 8   /* of the dots in a square with this side, one is drawn */
};

typedef struct {
    double x, y;
} point;

struct et_series {
    const char *name;
    et_stroke stroke;
    int colour;
    point *points;
    size_t count;
};

void et_chart_series(et_chart *chart, const char *name, et_stroke stroke, int colour) {
    et_series *all = et_pool_grow(&chart->pool, chart->series, chart->count, sizeof *all);
    const char *kept = name ? et_pool_printf(&chart->pool, "%s", name) : NULL;
    chart->failed |= !all || (name && !kept);
    if (!all) return;
    chart->series = all;
    all[chart->count++] = (et_series){.name = kept, .stroke = stroke, .colour = colour};
}

void et_chart_point(et_chart *chart, double x, double y) {
    if (chart->failed || !et_is_drawable(x) || !et_is_drawable(y)) return;
    et_series *series = &chart->series[chart->count - 1];
    point *points = et_pool_grow(&chart->pool, series->points, series->count, sizeof *points);
    chart->failed = !points;
    if (!points) return;
    series->points = points;
    points[series->count++] = (point){x, y};
    et_scale_include(&chart->x, x);
    et_scale_include(&chart->y, y);
}

typedef struct {
    int x, y;
} spot;

static spot spot_of(const et_chart *chart, point at) {
    return (spot){(int)lround(ET_PLOT_UNITS * et_scale_place(&chart->x, at.x)),
                  (int)lround(ET_PLOT_UNITS * (1 - et_scale_place(&chart->y, at.y)))};
}

static void open_path(et_text *page, const et_series *series, et_stroke stroke) {
    static const char *const classes[] = {"line", "dashes", "dots", "area"};
    if (series->colour == ET_FAINT)
        et_html(page, "<path class='%s faint' d='", classes[stroke]);
    else
        et_html(page, "<path class='%s c%d' d='", classes[stroke], series->colour % ET_COLOURS);
}

static void close_path(et_text *page, const et_series *series) {
    if (series->name)
        et_html(page, "'><title>%s</title></path>\n", series->name);
    else
        et_html(page, "'/>\n");
}

static void draw_dots(et_text *page, const et_chart *chart, const et_series *series) {
    bool taken[ET_PLOT_UNITS / DOT_SPACING + 1][ET_PLOT_UNITS / DOT_SPACING + 1] = {{false}};
    open_path(page, series, ET_DOTS);
    for (size_t i = 0; i < series->count; i++) {
        spot at = spot_of(chart, series->points[i]);
        bool *square = &taken[at.x / DOT_SPACING][at.y / DOT_SPACING];
        if (!*square) et_html(page, "M%d %dh0", at.x, at.y);
        *square = true;
    }
    close_path(page, series);
}

static void draw_line(et_text *page, const et_chart *chart, const et_series *series) {
    size_t most = series->colour == ET_FAINT ? MOST_FAINT_VERTICES : MOST_VERTICES;
    size_t vertices = ET_MIN(series->count, most);
    open_path(page, series, series->stroke);
    for (size_t i = 0; i < vertices; i++) {
        spot at = spot_of(chart, series->points[i ? i * (series->count - 1) / (vertices - 1) : 0]);
        et_html(page, "%s%d %d", i ? " " : "M", at.x, at.y);
    }
    if (series->stroke == ET_AREA)
        et_html(page, "V%dH%dz", ET_PLOT_UNITS, spot_of(chart, series->points[0]).x);
    close_path(page, series);
}

static void draw_axes(et_text *page, const et_chart *chart) {
    et_marks across = et_scale_marks(&chart->x), up = et_scale_marks(&chart->y);
    for (int i = 0; i < up.count; i++) {
        double y = 100 * (1 - up.items[i].place);
        et_html(page, "<line x2='100%%' y1='%g%%' y2='%g%%'/><text class=y x=-8 y='%g%%'>%s</text>\n", y, y,
                y, up.items[i].label.text);
    }
    for (int i = 0; i < across.count; i++)
        et_html(page, "<text x='%g%%' y='100%%' dy=17>%s</text>", 100 * across.items[i].place,
                across.items[i].label.text);
    et_html(page,
            "<line class=axis x2='100%%' y1='100%%' y2='100%%'/><text x='50%%' y='100%%' dy=34>%s</text>\n",
            chart->x_name);
}

/* The series on top comes first, and the faint ones last. */
static void draw_legend(et_text *page, const et_chart *chart) {
    const et_series *all = chart->series;
    et_html(page, "<p class=legend>");
    for (size_t i = chart->count; i--;)
        if (all[i].name && all[i].count && all[i].colour != ET_FAINT)
            et_html(page, "<span class=c%d>%s</span> ", all[i].colour % ET_COLOURS, all[i].name);
    for (size_t i = chart->count; i--;)
        if (all[i].name && all[i].count && all[i].colour == ET_FAINT)
            et_html(page, "<span class=faint>%s</span> ", all[i].name);
    et_html(page, "</p>\n");
}

static void draw(et_text *page, const et_chart *chart) {
    et_card_open(page, chart->width, chart->title);
    draw_legend(page, chart);
    et_html(page, "<div class=plot><svg role=img aria-label='%s'>\n", chart->title);
    draw_axes(page, chart);
    et_html(page, "<svg viewBox='0 0 %d %d' preserveAspectRatio=none>\n", ET_PLOT_UNITS, ET_PLOT_UNITS);
    for (size_t i = 0; i < chart->count; i++) {
        const et_series *series = &chart->series[i];
        if (!series->count) continue;
        if (series->stroke != ET_DOTS) draw_line(page, chart, series);
        if (series->stroke == ET_DOTS || (series->stroke == ET_LINE && series->count <= FEW_VERTICES))
            draw_dots(page, chart, series);
    }
    et_html(page, "</svg></svg></div>\n");
    et_card_close(page, chart->note);
}

void et_chart_draw(et_text *page, et_chart *chart) {
    page->failed |= chart->failed;
    if (!chart->failed && chart->x.has_values) draw(page, chart);
    et_pool_free(&chart->pool);
}
