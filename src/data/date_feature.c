/* Date features: their span of time, and the parts of each date. */
#include "data/binding.h"
#include "data/date.h"
#include "data/fit.h"

#include <math.h>

const et_schema et_date_input_preprocessing = {
    .name = "date input preprocessing",
    .help = "How a column becomes a date input.",
    .keys =
        (const et_key[]){
            ET_STRATEGY_KEY("fill_with_const", "fill_with_const"),
            {"fill_value", ET_KEY_TEXT, 0, "''",
             .help = "The date for `fill_with_const`. Empty means the mean of the training rows, though the "
                     "`calendar` encoder learns from missing dates if training has some."},
            {"datetime_format", ET_KEY_TEXT, ET_KEY_NULLABLE,
             .help = "As for `strptime`, such as `%d.%m.%Y %H:%M`. By default any usual form is read."},
            {0},
        },
    .ignored = "computed_fill_value",
    .idle = ET_IDLE(ET_IDLE_FILL_VALUE),
};

enum {
    MONTH,
    DAY,
    WEEKDAY,
    DAY_OF_YEAR,
    HOUR,
    MINUTE,
    SECOND
};

const int64_t et_date_id_counts[ET_DATE_IDS] = {12, 31, 7, 366, 24, 60, 60};
const int64_t et_date_bins[ET_DATE_POSITIONS] = {48, 12, 6, 6, 24};

static const double seconds_per_year = 365.2425 * ET_SECONDS_PER_DAY;

static et_status choose_fill(const et_fitting *fitting, et_dates dates, double *fill, et_error *err) {
    const char *text = et_get_text(fitting->section, "fill_value");
    et_date_rules rules = fitting->feature->dates;
    if (et_text_is(fitting->section, "missing_value_strategy", "fill_with_mode")) {
        uint32_t row;
        ET_TRY(et_commonest_cell(fitting, &row, err));
        if (row != ET_NO_ROW) *fill = dates.seconds[dates.codes[row]];
    } else if (*text) {
        et_moment moment, other;
        bool usual = et_parse_moment(text, NULL, rules.day_first == 1, &moment) &&
                     (rules.day_first >= 0 || !et_parse_moment(text, NULL, true, &other) ||
                      other.clock == moment.clock);
        if (rules.format && et_parse_moment(text, rules.format, false, &other))
            moment = other;
        else if (!usual)
            return et_config_fail(fitting->config, fitting->section, "fill_value", err,
                                  "expected a date such as 2024-03-04 15:30:00");
        *fill = moment.clock;
    }
    return ET_OK;
}

et_status et_fit_date(const et_fitting *fitting, et_error *err) {
    et_feature *feature = fitting->feature;
    const char *format = et_get_text(fitting->section, "datetime_format");
    if (format && !et_date_format_is_known(format))
        return et_config_fail(fitting->config, fitting->section, "datetime_format", err,
                              "after each %% there must be one of %s", ET_DATE_DIRECTIVES);
    feature->dates.day_first = -1;
    if (format) ET_ALLOC(feature->dates.format, et_pool_printf(fitting->pool, "%s", format), err);
    et_date_rules_follow(&feature->dates,
                         et_get(et_get(et_config_root(fitting->config), "preprocessing"), "reader"));
    et_dates dates;
    ET_TRY(
        et_view_dates(&dates, fitting->scratch, fitting->table, fitting->column, feature->dates, false, err));
    feature->dates.day_first = dates.day_first;

    et_moments times = {0};
    for (uint32_t i = 0; i < fitting->rows.count; i++) {
        double seconds = dates.seconds[dates.codes[fitting->rows.items[i]]];
        if (!isnan(seconds)) et_moments_add(&times, seconds, 1);
    }
    double fill = et_moments_mean(&times), span[] = {times.least, fmax(times.greatest, times.least + 1)};
    ET_TRY(choose_fill(fitting, dates, &fill, err));
    if (times.count < fitting->rows.count && !*et_get_text(fitting->section, "fill_value") &&
        et_text_is(fitting->section, "missing_value_strategy", "fill_with_const"))
        feature->missing = ET_GAP_LEARN;
    feature->width = ET_DATE_VALUES;
    ET_TRY(et_keep_reals(&feature->fill, &fill, 1, fitting->pool, err));
    ET_TRY(et_keep_reals(&feature->edges, span, 2, fitting->pool, err));
    double year = 1970 + et_moments_mean(&times) / seconds_per_year - 0.5;
    double years = fmax(1, et_moments_deviation(&times) / seconds_per_year);
    ET_TRY(et_keep_reals(&feature->center, &year, 1, fitting->pool, err));
    return et_keep_reals(&feature->spread, &years, 1, fitting->pool, err);
}

/* As Ludwig counts them: the month and the days of month and year from 1, and the others from 0. */
static int first_value(int part) {
    return part == MONTH || part == DAY || part == DAY_OF_YEAR;
}

et_status et_bind_date(et_binding *bound, et_shelf *shelf, et_error *err) {
    int64_t total = 0;
    float *wave;
    for (int part = 0; part < ET_DATE_IDS; part++) total += et_date_id_counts[part];
    ET_NEW(&shelf->pool, wave, total, err);
    bound->waves = wave;
    for (int part = 0; part < ET_DATE_IDS; part++)
        for (int id = 0; id < et_date_id_counts[part]; id++)
            *wave++ = (float)cos(2 * M_PI * (id + first_value(part)) / (double)et_date_id_counts[part]);
    return et_view_dates(&bound->dates, shelf, bound->cells.table, bound->cells.columns[0],
                         bound->feature->dates, false, err);
}

static double seconds_at(const et_binding *bound, uint32_t row, bool *missing) {
    double seconds = bound->dates.seconds[bound->dates.codes[et_stand_in(bound, row)]];
    *missing = isnan(seconds);
    return *missing ? bound->feature->fill.items[0] : seconds;
}

static et_calendar parts_at(const et_binding *bound, uint32_t row, int32_t *ids) {
    bool missing;
    et_calendar date = et_calendar_of(seconds_at(bound, row, &missing));
    ids[MONTH] = date.month;
    ids[DAY] = date.day;
    ids[WEEKDAY] = date.weekday;
    ids[DAY_OF_YEAR] = date.day_of_year;
    ids[HOUR] = date.second_of_day / 3600;
    ids[MINUTE] = date.second_of_day / 60 % 60;
    ids[SECOND] = date.second_of_day % 60;
    return date;
}

void et_date_ids(const et_binding *bound, uint32_t row, int32_t *out) {
    parts_at(bound, row, out);
}

void et_date_values(const et_binding *bound, uint32_t row, float *out) {
    int32_t ids[ET_DATE_IDS];
    et_calendar date = parts_at(bound, row, ids);
    const float *wave = bound->waves;
    *out++ = (float)((date.year - bound->feature->center.items[0]) / bound->feature->spread.items[0]);
    for (int part = 0; part < ET_DATE_IDS; wave += et_date_id_counts[part++]) *out++ = wave[ids[part]];
    *out = cosf((float)(2 * M_PI / ET_SECONDS_PER_DAY) * (float)date.second_of_day);
}

void et_date_positions(const et_binding *bound, uint32_t row, float *out) {
    bool missing;
    double seconds = seconds_at(bound, row, &missing);
    const double *span = bound->feature->edges.items;
    et_calendar date = et_calendar_of(seconds);
    double shares[ET_DATE_POSITIONS] = {fmin(fmax((seconds - span[0]) / (span[1] - span[0]), 0), 1),
                                        date.day_of_year / 365.0, date.day / 30.0, date.weekday / 6.0,
                                        (double)date.second_of_day / ET_SECONDS_PER_DAY};
    bool learnt = missing && bound->feature->missing == ET_GAP_LEARN;
    for (int i = 0; i < ET_DATE_POSITIONS; i++)
        out[i] = learnt ? -1 : (float)(shares[i] * (double)et_date_bins[i]);
}
