#include "report/progress.h"
#include "support/check.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static double fake_time;

static double fake_clock(void) {
    return fake_time;
}

typedef struct {
    int read_end, write_end;
    et_progress_display display;
    et_callback callback;
    et_progress at;
    char text[16384];
} screen;

static void attach(screen *s) {
    s->callback = et_progress_callback(&s->display, s->write_end);
    s->display.clock = fake_clock;
    s->at = (et_progress){.epochs = 100,
                          .steps = 1000,
                          .batch_size = 32,
                          .parameters = 1500,
                          .score_output = "y",
                          .score_metric = "roc_auc",
                          .score = NAN};
    fake_time = 0;
}

static void open_log(screen *s) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    s->read_end = ends[0];
    s->write_end = ends[1];
    attach(s);
}

static void open_terminal(screen *s, int columns, const char *type, const char *no_colour) {
    assert_int_equal(setenv("TERM", type, 1), 0);
    assert_int_equal(setenv("NO_COLOR", no_colour, 1), 0);
    s->read_end = posix_openpt(O_RDWR | O_NOCTTY);
    assert_int_equal(unlockpt(s->read_end), 0);
    const char *name = ptsname(s->read_end);
    if (!name) fail_now("no terminal");
    s->write_end = open(name, O_RDWR | O_NOCTTY);
    struct termios modes;
    assert_int_equal(tcgetattr(s->write_end, &modes), 0);
    cfmakeraw(&modes);
    assert_int_equal(tcsetattr(s->write_end, TCSANOW, &modes), 0);
    assert_int_equal(ioctl(s->write_end, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = columns}), 0);
    attach(s);
}

static void emit(screen *s, et_event_kind kind, const char *message) {
    et_error err;
    et_event event = {.kind = kind, .message = message, .progress = &s->at};
    if (s->callback.events & kind) assert_ok(s->callback.receive(s->callback.user, &event, &err));
}

/* Ten steps to an epoch, each 1/512 of a second. */
static void train(screen *s, int epochs) {
    emit(s, ET_EVENT_RUN_START, NULL);
    for (int epoch = 1; epoch <= epochs; epoch++) {
        s->at.epoch = epoch;
        s->at.epoch_loss = 1.0 / epoch;
        for (int step = 0; step < 10; step++) {
            fake_time += 1.0 / 512;
            s->at.step++;
            s->at.rows += 32;
            emit(s, ET_EVENT_STEP, NULL);
        }
        s->at.score = 0.9;
        emit(s, ET_EVENT_EPOCH, NULL);
    }
}

/* Closes the screen and lends what was written to it. */
static const char *written(screen *s) {
    close(s->write_end);
    size_t length = 0;
    ssize_t got;
    while ((got = read(s->read_end, s->text + length, sizeof s->text - 1 - length)) > 0) length += got;
    s->text[length] = '\0';
    close(s->read_end);
    return s->text;
}

TEST(a_log_gets_the_first_epoch_the_last_and_one_a_second) {
    screen s;
    open_log(&s);
    train(&s, 100);
    emit(&s, ET_EVENT_RUN_END, NULL);
    assert_string_equal(written(&s),
                        "Training 1,500 parameters for up to 100 epochs, in batches of 32\n"
                        "epoch 1/100  train loss 1.0000  val roc_auc 0.9000  16,384 rows/s  1.9 s left\n"
                        "epoch 53/100  train loss 0.0189  val roc_auc 0.9000  16,384 rows/s  918 ms left\n"
                        "epoch 100/100  train loss 0.0100  val roc_auc 0.9000  16,384 rows/s  in 2.0 s\n");
}

TEST(a_log_hears_of_a_long_epoch_every_half_minute) {
    screen s;
    open_log(&s);
    emit(&s, ET_EVENT_RUN_START, NULL);
    s.at.epoch = 1;
    s.at.epoch_loss = 0.5;
    for (s.at.step = 1; s.at.step <= 8; s.at.step++) {
        fake_time += 8;
        s.at.rows += 32;
        emit(&s, ET_EVENT_STEP, NULL);
    }
    assert_string_equal(written(&s),
                        "Training 1,500 parameters for up to 100 epochs, in batches of 32\n"
                        "epoch 1/100, step 4/1,000  train loss 0.5000  4 rows/s  2 h 12 min left\n"
                        "epoch 1/100, step 8/1,000  train loss 0.5000  4 rows/s  2 h 12 min left\n");
}

TEST(a_resumed_run_says_so_and_times_only_its_own_steps) {
    screen s;
    open_log(&s);
    s.at.step = 500;
    s.at.rows = 16000;
    train(&s, 1);
    assert_contains(written(&s), "in batches of 32, resuming after step 500\n");
    assert_contains(s.text, "16,384 rows/s  957 ms left\n");
}

TEST(a_terminal_is_redrawn_ten_times_a_second) {
    screen s;
    open_terminal(&s, 110, "xterm", "1");
    train(&s, 50);
    emit(&s, ET_EVENT_RUN_END, NULL);
    int redraws = 0;
    for (const char *c = written(&s); *c; c++) redraws += *c == '\r';
    assert_int_equal(redraws, 10 + 1);
    assert_string_equal(strrchr(s.text, '\r'),
                        "\repoch 50/100 [==============              ]  train loss 0.0200  "
                        "val roc_auc 0.9000  16,384 rows/s  in 977 ms\x1b[K\n");
}

TEST(the_bar_never_reaches_the_last_column) {
    for (int columns = 2; columns < 120; columns++) {
        screen s;
        open_terminal(&s, columns, "xterm", "1");
        train(&s, 20);
        const char *line = strchr(written(&s), '\r');
        assert_non_null(line);
        for (; line; line = strchr(line + 1, '\r'))
            assert_in_range(strcspn(line + 1, "\x1b"), 1, columns - 1);
    }
}

TEST(colour_and_the_bar_follow_the_environment) {
    screen s;
    open_terminal(&s, 80, "xterm", "");
    train(&s, 1);
    assert_contains(written(&s), "\x1b[36m");
    open_terminal(&s, 80, "dumb", "");
    train(&s, 1);
    assert_contains(written(&s), "\nepoch 1/100  train loss");
    assert_null(strpbrk(s.text, "\r\x1b"));
}

TEST(a_notice_replaces_the_bar_and_cannot_drive_the_terminal) {
    screen s;
    open_terminal(&s, 80, "xterm", "1");
    train(&s, 1);
    emit(&s, ET_EVENT_NOTICE, "left out \x1b[2J");
    et_progress_finish(&s.display);
    assert_string_equal(strrchr(written(&s), '\r'), "\r\x1b[Jnotice: left out \\x1b[2J\n");
}

TEST(a_failed_run_leaves_no_bar_behind) {
    screen s;
    open_terminal(&s, 80, "xterm", "1");
    train(&s, 1);
    et_progress_finish(&s.display);
    assert_string_equal(strrchr(written(&s), '\r'), "\r\x1b[J");
}

TEST(a_full_log_does_not_fail_the_run) {
    screen s = {.write_end = open("/dev/full", O_WRONLY)};
    attach(&s);
    train(&s, 1);
    assert_int_equal(close(s.write_end), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_log_gets_the_first_epoch_the_last_and_one_a_second),
        cmocka_unit_test(a_log_hears_of_a_long_epoch_every_half_minute),
        cmocka_unit_test(a_resumed_run_says_so_and_times_only_its_own_steps),
        cmocka_unit_test(a_terminal_is_redrawn_ten_times_a_second),
        cmocka_unit_test(the_bar_never_reaches_the_last_column),
        cmocka_unit_test(colour_and_the_bar_follow_the_environment),
        cmocka_unit_test(a_notice_replaces_the_bar_and_cannot_drive_the_terminal),
        cmocka_unit_test(a_failed_run_leaves_no_bar_behind),
        cmocka_unit_test(a_full_log_does_not_fail_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
