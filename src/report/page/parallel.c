/* Parallel coordinates. */
#include "report/page/study.h"

#include "report/page/chart.h"
#include "report/trials.h"

#include <string.h>

enum {
    MOST_AXES = 16,
    MOST_CHOICES = 12, /* on one axis; any others share the last place */
    FEW_VALUES = 6,    /* so few numbers are marked themselves */
    LEADERS = 10,
    MOST_LINES = 200,
    AXIS_PIXELS = 104, /* below which the chart scrolls */
    LABEL_COLUMNS = 15
};

/* A parameter that does not apply is drawn at the bottom, and values above this. */
static const double VALUES_START = 0.1;

typedef struct {
    const char *name, *label; /* no name: the score */
    et_scale scale;
    const json_t *choices[MOST_CHOICES]; /* the first distinct values */
    int choice_count;
    bool has_more_choices, has_words, has_gaps;
} axis;

static const json_t *value_on(const axis *along, const json_t *trial) {
    return along->name ? et_get(et_get(trial, "params"), along->name) : et_get(trial, "score");
}

/* `choice_count` for a value that is not listed. */
static int choice_of(const axis *along, const json_t *value) {
    int choice = 0;
    while (choice < along->choice_count && !json_equal(along->choices[choice], value)) choice++;
    return choice;
}

static double number_on(const axis *along, const et_ranking *ranking, const json_t *value) {
    return along->name ? json_number_value(value) : et_drawn_score(ranking, json_number_value(value));
}

static axis axis_of(const et_ranking *ranking, const char *name, const char *label) {
    axis along = {.name = name, .label = label, .scale = {.flags = ET_SCALE_MAY_LOG | ET_SCALE_WHOLE}};
    for (size_t i = 0; i < ranking->scored; i++) {
        const json_t *value = value_on(&along, json_array_get(ranking->list, i));
        along.has_gaps |= !value;
        if (!value) continue;
        along.has_words |= !et_is_drawable(et_number_or_nan(value)) && name;
        if (!json_is_integer(value)) along.scale.flags &= ~(unsigned)ET_SCALE_WHOLE;
        et_scale_include(&along.scale, number_on(&along, ranking, value));
        if (choice_of(&along, value) < along.choice_count) continue;
        along.has_more_choices = along.choice_count == MOST_CHOICES;
        if (!along.has_more_choices) along.choices[along.choice_count++] = value;
    }
    return along;
}

/* As a share of the chart's height, from the top. */
static double depth_of(const axis *along, double place) {
    double start = along->has_gaps ? VALUES_START : 0;
    return 1 - start - (1 - start) * place;
}

static double depth_of_choice(const axis *along, int choice) {
    return depth_of(along, 1 - (choice + 0.5) / (along->choice_count + along->has_more_choices));
}

static double depth_of_value(const axis *along, const et_ranking *ranking, const json_t *value) {
    if (!value) return 1;
    if (along->has_words) return depth_of_choice(along, choice_of(along, value));
    return depth_of(along, fmin(fmax(et_scale_place(&along->scale, number_on(along, ranking, value)), 0), 1));
}

static void add_mark(et_text *page, double x, double depth, const char *label) {
    et_value_label shown = {{0}};
    size_t length = ET_MIN(et_display_fit(label, LABEL_COLUMNS), sizeof shown.text - 1);
    memcpy(shown.text, label, length);
    et_html(page, "<text class=mark x='%g%%' y='%g%%' dx=5>%s%s</text>", x, 100 * depth, shown.text,
            label[length] ? "…" : "");
}

static void draw_axis(et_text *page, const et_ranking *ranking, const axis *along, double x, bool is_raised) {
    et_html(page,
            "<line class=axis x1='%g%%' x2='%g%%' y2='100%%'/><text class=name x='%g%%' "
            "y=%d>%s<title>%s</title></text>\n",
            x, x, x, is_raised ? -28 : -12, along->label, along->name ? along->name : along->label);
    bool marks_values = along->has_words || (along->name && along->choice_count <= FEW_VALUES);
    et_marks marks = marks_values ? (et_marks){0} : et_scale_marks(&along->scale);
    for (int i = 0; i < marks.count; i++)
        add_mark(page, x, depth_of(along, marks.items[i].place), marks.items[i].label.text);
    for (int i = 0; marks_values && i < along->choice_count; i++)
        add_mark(page, x, depth_of_value(along, ranking, along->choices[i]),
                 et_label_of(along->choices[i]).text);
    if (along->has_words && along->has_more_choices)
        add_mark(page, x, depth_of_choice(along, MOST_CHOICES), "(others)");
    if (along->has_gaps) add_mark(page, x, 1, "(unused)");
}

static double across(int index, int count) {
    return (double)index / (count - 1);
}

static void draw_trial(et_text *page, const et_ranking *ranking, size_t rank, const axis *axes, int count) {
    const json_t *trial = json_array_get(ranking->list, rank);
    et_html(page, "<path class='line %s' d='M", rank == 0 ? "c1" : rank < LEADERS ? "thin c0" : "faint");
    for (int i = 0; i < count; i++)
        et_html(page, " %d %d", (int)lround(ET_PLOT_UNITS * across(i, count)),
                (int)lround(ET_PLOT_UNITS * depth_of_value(&axes[i], ranking, value_on(&axes[i], trial))));
    et_html(page, "'><title>trial %s: %s</title></path>\n", et_label_of(et_get(trial, "id")).text,
            et_figure_score(et_get_real(trial, "score")).text);
}

/* Of too many parameters, the most important are drawn. The score comes last. */
static int choose_axes(axis *axes, const et_ranking *ranking, const json_t *labels, const json_t *shares) {
    bool chooses = json_object_size(labels) >= MOST_AXES && json_object_size(shares);
    const char *name;
    json_t *unused;
    int count = 0;
    ET_EACH_FIELD(chooses ? shares : labels, name, unused) {
        if (count < MOST_AXES - 1) axes[count++] = axis_of(ranking, name, et_field_text(labels, name));
    }
    axes[count] = axis_of(ranking, NULL, "score");
    return count + 1;
}

static void draw(et_text *page, const et_ranking *ranking, const json_t *labels, const json_t *shares) {
    axis axes[MOST_AXES];
    int count = choose_axes(axes, ranking, labels, shares);
    et_card_open(page, ET_FULL_WIDTH, "Parallel coordinates");
    et_html(page,
            "<p class=legend><span class=c1>best</span> <span class=c0>next nine</span> <span "
            "class=faint>%s</span></p>\n"
            "<div class=scroll><div class='plot parallel' style='min-width:%dpx'><svg role=img "
            "aria-label='parallel coordinates'>\n"
            "<svg viewBox='0 0 %d %d' preserveAspectRatio=none>\n",
            ranking->scored > MOST_LINES ? "a sample of the others" : "others", (count + 1) * AXIS_PIXELS,
            ET_PLOT_UNITS, ET_PLOT_UNITS);
    for (size_t i = ET_MIN(ranking->scored, (size_t)MOST_LINES); i--;)
        draw_trial(page, ranking, et_sampled_rank(ranking, i, LEADERS, MOST_LINES), axes, count);
    et_html(page, "</svg>\n");
    for (int i = 0; i < count; i++) draw_axis(page, ranking, &axes[i], 100 * across(i, count), i % 2);
    et_html(page, "</svg></div></div>\n");
    et_card_close(page, json_object_size(labels) >= MOST_AXES ? "The less important parameters are left out."
                                                              : NULL);
}

void et_page_parallel_coordinates(et_text *page, const et_ranking *ranking, const json_t *shares) {
    json_t *labels = et_parameter_labels(ranking->list);
    page->failed |= !labels;
    if (json_object_size(labels)) draw(page, ranking, labels, shares);
    json_decref(labels);
}
