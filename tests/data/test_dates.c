#include "data/date.h"
#include "data/fixture.h"

#include <time.h>

#define DATES(keys) "input_features: [{name: x, type: date, preprocessing: {" keys "}}]\n"

static const uint32_t first_rows[] = {0, 1, 2, 3};

TEST(the_calendar_agrees_with_the_c_library) {
    for (time_t seconds = -62000000000; seconds < 250000000000;
         seconds += seconds < 0 || seconds > 5e9 ? 9999991 : 80021) {
        struct tm truth;
        char text[80];
        double parsed;
        gmtime_r(&seconds, &truth);
        et_calendar date = et_calendar_of((double)seconds + 0.5);
        int expected[] = {truth.tm_year + 1900, truth.tm_mon,
                          truth.tm_mday - 1,    (truth.tm_wday + 6) % 7,
                          truth.tm_yday,        truth.tm_hour * 3600 + truth.tm_min * 60 + truth.tm_sec};
        assert_memory_equal(&date, expected, sizeof expected);
        strftime(text, sizeof text, "%m-%d %T", &truth);
        et_text whole = {0};
        et_text_printf(&whole, "%04d-%s", date.year, text);
        assert_true(et_parse_date(whole.data, false, &parsed) && parsed == (double)seconds);
        et_text_free(&whole);
    }
}

TEST(formats_are_followed_strictly) {
    static const struct {
        const char *format, *text;
        double utc; /* NaN: refused */
    } cases[] = {
        {"%Y%m%d", "20240229", 1709164800},
        {"%Y%m%d", "20230229", NAN},
        {"%d.%m.%y %H:%M", "4.3.24 15:30", 1709566200},
        {"%a, %d %b %Y %I:%M:%S.%f %p %z", "Mon, 04 March 2024 12:30:01.25 AM +01:30", 1709506801.25},
        {"%Y/%j %Z %%", "2024/061 UTC %", 1709251200},
        {"%s", "-86400.5", -86400.5},
        {"%s", "1709251200000", NAN},
        {"%Y-%m", "2024-03-04", NAN},
        {"%Y-%m-%d", "2024-03", NAN},
        {"%Y %H", "2024 24", NAN},
        {"%Y%", "2024", NAN},
    };
    for (size_t i = 0; i < ET_COUNT(cases); i++) {
        et_moment moment;
        assert_int_equal(et_parse_moment(cases[i].text, cases[i].format, false, &moment),
                         !isnan(cases[i].utc));
        if (!isnan(cases[i].utc)) assert_near(moment.clock - moment.offset, cases[i].utc, 0);
    }
}

/* Every row trains. The cells are separated by bars. */
static et_status fit_dates(fixture *f, const char *cells, const char *yaml) {
    et_text text = {0};
    et_text_puts(&text, "x,y\n");
    for (int row = 0; *cells; row++) {
        int length = (int)strcspn(cells, "|");
        et_text_printf(&text, "\"%.*s\",%d.5\n", length, cells, row);
        cells += length + (cells[length] != 0);
    }
    f->files.validation = true;
    return prepare(f, write_built(f, &text), yaml, "y");
}

static void expect_day(fixture *f, uint32_t row, int month, int day) {
    int32_t ids[ET_DATE_IDS];
    et_gather_ids(f->source, f->features->inputs, &row, 1, ids, ET_DATE_IDS);
    assert_int_equal(ids[0] + 1, month);
    assert_int_equal(ids[1] + 1, day);
}

DATA_TEST(a_date_is_cut_into_the_parts_on_its_own_clock) {
    assert_done(fit_dates(f, "2024-12-31T23:45:10-08:00|2020-01-01|2022-07-02 12:00", ""));
    int32_t ids[ET_DATE_IDS];
    float values[3][ET_DATE_VALUES], positions[3][ET_DATE_POSITIONS];
    et_gather_ids(f->source, f->features->inputs, first_rows, 1, ids, ET_DATE_IDS);
    assert_memory_equal(ids, ((int32_t[]){11, 30, 1, 365, 23, 45, 10}), sizeof ids);
    et_gather_values(f->source, f->features->inputs, first_rows, 3, *values, ET_DATE_VALUES);
    const double turns[] = {12 / 12.0, 31 / 31.0, 1 / 7.0,   366 / 366.0,
                            23 / 24.0, 45 / 60.0, 10 / 60.0, 85510 / 86400.0};
    for (size_t i = 0; i < ET_COUNT(turns); i++)
        assert_near(values[0][i + 1], cos(2 * M_PI * turns[i]), 1e-6);
    assert_near(values[0][0], 2 / 2.5, 0.01); /* the dates are 2.5 years apart */
    et_gather_positions(f->source, f->features->inputs, first_rows, 3, *positions, ET_DATE_POSITIONS);
    const double middle[] = {24, 12 * 182 / 365.0, 0.2, 5, 12};
    for (int i = 0; i < ET_DATE_POSITIONS; i++) assert_near(positions[2][i], middle[i], 0.02);
    assert_true(positions[0][0] == 48 && positions[1][0] == 0);
}

DATA_TEST(the_order_of_day_and_month_is_found_or_asked_for) {
    assert_rejected(fit_dates(f, "01/01/2024|03/04/2024|05/06/2024", ""),
                    ":3: column 'x': '03/04/2024' could have the day or the month first; set "
                    "preprocessing.reader.day_first");
    assert_done(fit_dates(f, "03/04/2024|05/06/2024", "preprocessing: {reader: {day_first: false}}"));
    expect_day(f, 0, 3, 4);
    assert_rejected(bind_other(f, write_text(f, "x\n25/12/2024\n"), false), "in the order that");
    assert_rejected(fit_dates(f, "25/04/2024|04/25/2024", DATES("")),
                    ":3: column 'x': '04/25/2024' is not a date like");
    assert_done(fit_dates(f, "03/04/2024|25/06/2024", ""));
    expect_day(f, 0, 4, 3);
    assert_done(bind_other(f, write_text(f, "x\n01/02/2025\n"), false));
    expect_day(f, 0, 2, 1);
    assert_done(bind_other(f, write_text(f, "x\n01/02/2025\n12/25/2025\n"), false));
    expect_day(f, 0, 1, 2);
}

DATA_TEST(numbers_need_a_format) {
    assert_rejected(fit_dates(f, "20240304|20240506", DATES("")), "such as %Y%m%d or %s");
    assert_rejected(fit_dates(f, "20240304|20240506", DATES("datetime_format: '%Q'")),
                    "datetime_format: after each %");
    assert_rejected(fit_dates(f, "20240304|20241306", DATES("datetime_format: '%Y%m%d'")), ":3: column 'x'");
    assert_done(fit_dates(f, "20240304|20240506", DATES("datetime_format: '%Y%m%d'")));
    expect_day(f, 1, 5, 6);
}

DATA_TEST(missing_dates_follow_their_strategy) {
    const char *cells = "2024-03-01|2024-03-01||2024-03-10";
    float positions[ET_DATE_POSITIONS];
    assert_done(fit_dates(f, cells, DATES("")));
    expect_day(f, 2, 3, 4);
    et_gather_positions(f->source, f->features->inputs, first_rows + 2, 1, positions, ET_DATE_POSITIONS);
    assert_near(positions[3], -1, 0);
    assert_done(fit_dates(f, cells, DATES("fill_value: 1999-12-31")));
    expect_day(f, 2, 12, 31);
    assert_done(fit_dates(f, cells, DATES("missing_value_strategy: fill_with_mode")));
    expect_day(f, 2, 3, 1);
    assert_done(fit_dates(f, cells, DATES("missing_value_strategy: bfill")));
    expect_day(f, 2, 3, 10);
    assert_done(fit_dates(f, cells, DATES("missing_value_strategy: drop_row")));
    assert_int_equal(f->splits[ET_TRAINING].count, 3);
    assert_rejected(fit_dates(f, cells, DATES("fill_value: 03/04/2024")), "fill_value: expected a date");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_calendar_agrees_with_the_c_library),
        cmocka_unit_test(formats_are_followed_strictly),
        data_test(a_date_is_cut_into_the_parts_on_its_own_clock),
        data_test(the_order_of_day_and_month_is_found_or_asked_for),
        data_test(numbers_need_a_format),
        data_test(missing_dates_follow_their_strategy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
