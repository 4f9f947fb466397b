#include "report/leaderboard.h"
#include "support/check.h"
#include "tune/hyperopt.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static const char SEARCH[] =
    "hyperopt: {goal: maximize, metric: accuracy, search_alg: {type: variant_generator},\n"
    "  executor: {num_samples: 1}, parameters: {a.type: {space: grid_search, values: [x, \"\\e[2Jy\", z]}}}";

static double fake_time;

static double fake_clock(void) {
    return fake_time;
}

typedef struct {
    int ends[2];
    et_progress_display display;
    et_leaderboard board;
    et_study *study;
    char text[4096];
} screen;

/* Three trials, of which the last is still running. */
static void open_study(screen *s) {
    et_error err;
    et_config *config;
    json_t *search;
    assert_ok(et_config_new(&config, &err));
    assert_ok(et_config_read_text(config, SEARCH, strlen(SEARCH), "search", &err));
    assert_ok(et_hyperopt_resolve(&search, config, &err));
    assert_ok(et_hyperopt_choose(search, 1, &err));
    assert_ok(et_study_open(&s->study, NULL, &(et_study_options){.search = search}, &err));
    for (int trial = 1; trial <= 3; trial++) {
        et_job job;
        bool go_on;
        assert_ok(et_study_ask(s->study, &job, &err));
        json_decref(job.params);
        if (trial == 3) break;
        assert_ok(et_study_tell(s->study, trial, 1, 0.25 * trial, &go_on, &err));
        assert_ok(et_study_end(s->study, trial, &err));
    }
    json_decref(search);
    et_config_free(config);
    et_progress_callback(&s->display, s->ends[1]);
    s->display.clock = fake_clock;
    fake_time = 0;
    s->board = et_leaderboard_on(&s->display);
}

/* What an update at `time` writes. A mark after it shows that all has arrived. */
static const char *update(screen *s, double time) {
    et_error err;
    fake_time = time;
    assert_ok(et_leaderboard_update(&s->board, et_study_logbook(s->study), 3, &err));
    assert_int_equal(write(s->ends[1], "", 1), 1);
    for (size_t length = 0; !length || s->text[length - 1];) {
        ssize_t got = read(s->ends[0], s->text + length, sizeof s->text - length);
        if (got <= 0) fail_now("nothing to read");
        length += (size_t)got;
    }
    return s->text;
}

static void close_screen(screen *s) {
    et_study_close(s->study);
    close(s->ends[0]);
    close(s->ends[1]);
}

TEST(a_log_gets_only_news_and_not_too_often) {
    et_error err;
    screen s;
    assert_int_equal(pipe(s.ends), 0);
    open_study(&s);
    assert_string_equal(update(&s, 1),
                        "trial 3/3  2 completed, 1 running  best accuracy 0.5000 (trial 2)  after 1.0 s\n");
    assert_string_equal(update(&s, 10), "");
    assert_ok(et_study_fail(s.study, 3, "too large", &err));
    assert_string_equal(update(&s, 11), "");
    assert_contains(update(&s, 12), "2 completed, 1 failed");
    close_screen(&s);
}

static void resize(const screen *s, int rows, int columns) {
    assert_int_equal(ioctl(s->ends[1], TIOCSWINSZ, &(struct winsize){.ws_row = rows, .ws_col = columns}), 0);
}

TEST(a_terminal_gets_a_table_that_fits_it) {
    screen s = {.ends = {posix_openpt(O_RDWR | O_NOCTTY)}};
    struct termios modes = {0};
    assert_int_equal(setenv("TERM", "xterm", 1) | setenv("NO_COLOR", "1", 1) | unlockpt(s.ends[0]), 0);
    s.ends[1] = ioctl(s.ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY);
    assert_int_equal(tcgetattr(s.ends[1], &modes), 0);
    cfmakeraw(&modes);
    assert_int_equal(tcsetattr(s.ends[1], TCSANOW, &modes), 0);
    open_study(&s);
    resize(&s, 24, 80);
    assert_contains(update(&s, 1), "trial  status     accuracy  epochs  time    a.type\x1b[K\r\n    2  "
                                   "completed    0.5000       1  0 ms");
    assert_contains(s.text, "\\x1b[2Jy");
    assert_contains(s.text, "    3  running");
    resize(&s, 4, 12);
    assert_string_equal(update(&s, 2), "\rtrial 3/3  \x1b[K\r\n\x1b[K\r\ntrial  stat\x1b[K\r\n\x1b[J\x1b[3A");
    et_progress_finish(&s.display);
    assert_string_equal(update(&s, 2), "\r\x1b[J");
    close_screen(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_log_gets_only_news_and_not_too_often),
        cmocka_unit_test(a_terminal_gets_a_table_that_fits_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
