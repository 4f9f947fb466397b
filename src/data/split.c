#include "data/split.h"

#include "base/random.h"
#include "data/cell.h"
#include "data/fit.h"
#include "data/sort.h"

#include <math.h>
#include <string.h>

#define PROBABILITIES                                                                                        \
    {                                                                                                        \
        "probabilities", ET_KEY_REAL, ET_KEY_LIST, "[0.7, 0.1, 0.2]", 0, 1,                                  \
            .help = "The shares of training, validation and test."                                           \
    }
#define COLUMN(text)                                                                                         \
    { "column", ET_KEY_TEXT, ET_KEY_REQUIRED, .help = (text) }

static const et_schema random_split = {"random", "Rows are shuffled by the seed.",
                                       .keys = (const et_key[]){PROBABILITIES, {0}}};
static const et_schema stratified_split = {
    "stratify", "As `random`, keeping the share of each class.",
    .keys = (const et_key[]){COLUMN("The column of classes."), PROBABILITIES, {0}}};
static const et_schema fixed_split = {
    "fixed", "A column assigns the rows.",
    .keys = (const et_key[]){
        {"column", ET_KEY_TEXT, 0, "split", .help = "Holds 0, 1 and 2, or `train`, `validation` and `test`."},
        {0}}};
static const et_schema hash_split = {
    "hash", "Rows with equal values stay together, whatever the seed and the other rows.",
    .keys = (const et_key[]){COLUMN("The column of keys."), PROBABILITIES, {0}}};
static const et_schema datetime_split = {
    "datetime", "The earliest rows train and the latest test.",
    .keys = (const et_key[]){
        COLUMN("The column of dates, or of numbers that rise with time."), PROBABILITIES, {0}}};

static const et_schema split_schema = {
    .name = "split",
    .help = "How rows are divided into training, validation and test.",
    .variants = (const et_schema *const[]){&random_split, &stratified_split, &fixed_split, &hash_split,
                                           &datetime_split, NULL},
    .default_variant = "random",
};

const et_schema et_preprocessing_schema = {
    .name = "preprocessing",
    .help = "How the data is read, sampled and split.",
    .keys =
        (const et_key[]){
            {"reader", ET_KEY_SECTION, .schema = &et_reader_schema, .help = "How text tables are read."},
            {"split", ET_KEY_SECTION, .schema = &split_schema, .help = "How rows are divided."},
            {"sample_ratio", ET_KEY_REAL, ET_KEY_ABOVE_MIN, "1.0", 0, 1,
             .help = "Use this share of the rows, drawn before splitting."},
            {"sample_size", ET_KEY_INT, ET_KEY_NULLABLE, NULL, 1, INFINITY,
             .help = "Use at most this many rows, drawn before splitting."},
            {0},
        },
    .unsupported = "oversample_minority=null undersample_majority=null global_max_sequence_length=null",
};

enum {
    UNUSED = ET_SPLIT_COUNT,
    FEWEST_ROWS = 3
};

typedef struct {
    const et_table *table;
    const et_config *config;
    const json_t *preprocessing, *section;
    const et_column *column;
    et_split_files files;
    double shares[ET_SPLIT_COUNT];
    uint64_t seed;
    uint32_t horizon; /* how many rows ahead any target looks */
    bool has_windows;
    const char *date_format; /* of a date feature on the split's column */
    uint32_t sampled;        /* rows, which start in ET_TRAINING */
    et_rows order;           /* those rows, shuffled; a large table does without */
    uint8_t *splits;         /* [table rows]: an et_split, or UNUSED */
    et_shelf scratch;
} splitter;

et_status et_all_rows(et_rows *out, et_pool *pool, const et_table *table, et_error *err) {
    ET_NEW(pool, out->items, table->rows, err);
    out->count = table->rows;
    for (uint32_t row = 0; row < table->rows; row++) out->items[row] = row;
    return ET_OK;
}

/* These two forgive the rounding in products such as 0.7 * 100. */
static uint32_t round_up(double rows) {
    return (uint32_t)ceil(rows * (1 - 1e-12));
}

static uint32_t round_down(double rows) {
    return (uint32_t)floor(rows * (1 + 1e-12));
}

static et_status shuffle_rows(splitter *self, et_error *err) {
    et_rows *order = &self->order;
    ET_TRY(et_all_rows(order, &self->scratch.pool, self->table, err));
    uint64_t key = et_random_key(self->seed, "split");
    for (uint32_t i = 1; i < order->count; i++) {
        uint32_t other = (uint32_t)(et_random_bits(key, i) % (i + 1));
        order->items[i] = order->items[other];
        order->items[other] = i;
    }
    order->count = self->sampled;
    return ET_OK;
}

/* Takes one row's place at random from what is `left` of each split, which shuffles in a single pass. */
static uint8_t deal(uint32_t left[ET_SPLIT_COUNT], uint64_t bits) {
    uint64_t draw = (bits >> 32) * ((uint64_t)left[0] + left[1] + left[2]) >> 32;
    uint8_t split = (uint8_t)((draw >= left[0]) + (draw >= left[0] + left[1]));
    left[split]--;
    return split;
}

static et_status draw_sample(splitter *self, et_error *err) {
    uint32_t rows = self->table->rows;
    double ratio = et_get_real(self->preprocessing, "sample_ratio");
    int64_t size = et_get_int(self->preprocessing, "sample_size");
    if (size && ratio < 1)
        return et_config_fail(self->config, self->preprocessing, "sample_size", err,
                              "set this or sample_ratio, not both");
    self->sampled = size ? (uint32_t)ET_MIN(size, (int64_t)rows) : round_up(ratio * rows);
    if (rows < ET_LARGE_ROWS) {
        ET_TRY(shuffle_rows(self, err));
        memset(self->splits, UNUSED, rows);
        for (uint32_t i = 0; i < self->sampled; i++) self->splits[self->order.items[i]] = ET_TRAINING;
        return ET_OK;
    }
    uint64_t key = et_random_key(self->seed, "sample");
    uint32_t left[ET_SPLIT_COUNT] = {self->sampled, rows - self->sampled};
    for (uint32_t row = 0; self->sampled < rows && row < rows; row++)
        self->splits[row] = deal(left, et_random_bits(key, row)) ? UNUSED : ET_TRAINING;
    return ET_OK;
}

static et_status read_shares(splitter *self, et_error *err) {
    const json_t *list = et_get(self->section, "probabilities");
    double *shares = self->shares;
    for (size_t i = 0; i < ET_SPLIT_COUNT; i++) shares[i] = json_number_value(json_array_get(list, i));
    if (json_array_size(list) != ET_SPLIT_COUNT || shares[0] <= 0 ||
        fabs(shares[0] + shares[1] + shares[2] - 1) > 1e-6)
        return et_config_fail(
            self->config, self->section, "probabilities", err,
            "expected three shares that add up to 1, the first above 0, such as [0.7, 0.1, 0.2]");
    if (self->files.test) {
        shares[ET_TRAINING] = 1 - shares[ET_VALIDATION];
        shares[ET_TEST] = 0;
    }
    return ET_OK;
}

/* Held-out splits get a few rows even in a tiny table. */
static void choose_sizes(const splitter *self, uint32_t sizes[ET_SPLIT_COUNT]) {
    uint32_t count = self->sampled;
    sizes[ET_TRAINING] = ET_MIN(count, round_up(self->shares[ET_TRAINING] * count));
    uint32_t rest = count - sizes[ET_TRAINING];
    sizes[ET_VALIDATION] =
        self->shares[ET_TEST] > 0 ? ET_MIN(rest, round_down(self->shares[ET_VALIDATION] * count)) : rest;
    sizes[ET_TEST] = rest - sizes[ET_VALIDATION];
    for (int split = ET_VALIDATION; split <= ET_TEST; split++)
        for (; self->shares[split] > 0 && sizes[split] < FEWEST_ROWS && sizes[ET_TRAINING] > FEWEST_ROWS;
             sizes[split]++)
            sizes[ET_TRAINING]--;
}

/* Cuts the rows into consecutive parts: those of `order`, or without its items the sampled rows in the file.
 */
static void cut_in_order(splitter *self, et_rows order) {
    uint32_t sizes[ET_SPLIT_COUNT];
    choose_sizes(self, sizes);
    uint8_t split = ET_TRAINING;
    for (uint32_t i = 0; i < order.count; i++) {
        uint8_t *mark = &self->splits[et_row_at(order, i)];
        if (*mark == UNUSED) continue;
        while (split < ET_TEST && !sizes[split]) split++;
        sizes[split]--;
        *mark = split;
    }
}

static uint32_t class_of(const et_levels *classes, uint32_t row) {
    return classes->codes ? classes->codes[row] : 0;
}

/* Spreads each class evenly along the order, so that every stretch of it has the same mix. */
static et_status order_by_class(splitter *self, const et_levels *classes, const uint32_t *totals,
                                et_error *err) {
    uint32_t *seen;
    double *keys;
    ET_NEW(&self->scratch.pool, seen, classes->count, err);
    ET_NEW(&self->scratch.pool, keys, self->order.count, err);
    for (uint32_t i = 0; i < self->order.count; i++) {
        uint32_t level = class_of(classes, self->order.items[i]);
        keys[i] = (seen[level]++ + 0.5) / totals[level];
    }
    return et_sort(keys, self->order.items, self->order.count, err);
}

/* Each class in turn gets its share of the places that are left, so that rounding never adds up. */
static et_status deal_by_class(splitter *self, const et_levels *classes, const uint32_t *totals,
                               et_error *err) {
    uint32_t sizes[ET_SPLIT_COUNT], (*left)[ET_SPLIT_COUNT];
    ET_NEW(&self->scratch.pool, left, classes->count, err);
    choose_sizes(self, sizes);
    for (uint32_t level = 0; level < classes->count; level++) {
        uint64_t rows = totals[level], places = (uint64_t)sizes[0] + sizes[1] + sizes[2];
        for (int split = 0; split < ET_SPLIT_COUNT && places; split++) {
            left[level][split] = (uint32_t)((rows * sizes[split] + places / 2) / places);
            rows -= left[level][split];
            places -= sizes[split];
            sizes[split] -= left[level][split];
        }
    }
    uint64_t key = et_random_key(self->seed, "split");
    for (uint32_t row = 0; row < self->table->rows; row++)
        if (self->splits[row] != UNUSED)
            self->splits[row] = deal(left[class_of(classes, row)], et_random_bits(key, row));
    return ET_OK;
}

/* A random split is a stratified one with a single class. */
static et_status assign_at_random(splitter *self, et_error *err) {
    et_levels classes = {.count = 1};
    uint32_t *totals;
    if (self->column) ET_TRY(et_view_levels(&classes, &self->scratch, self->table, self->column, err));
    ET_NEW(&self->scratch.pool, totals, classes.count, err);
    for (uint32_t row = 0; row < self->table->rows; row++)
        totals[class_of(&classes, row)] += self->splits[row] != UNUSED;
    if (!self->order.items) return deal_by_class(self, &classes, totals, err);
    if (self->column) ET_TRY(order_by_class(self, &classes, totals, err));
    cut_in_order(self, self->order);
    return ET_OK;
}

/* Without `codes`, the seconds are [rows]. */
static double time_of(et_dates times, uint32_t row) {
    return times.seconds[times.codes ? times.codes[row] : row];
}

static et_status read_times(splitter *self, et_dates *out, et_error *err) {
    const et_table *table = self->table;
    for (uint32_t row = 0; row < table->rows; row++)
        if (et_cell_is_missing(self->column, row))
            return et_cell_fail(table, self->column, row, err, "a datetime split needs a time in every row");
    *out = (et_dates){0};
    if (self->column->kind != ET_COLUMN_TEXT)
        return et_table_numbers(table, self->column, &out->seconds, err);
    et_date_rules rules = {self->date_format, .day_first = -1};
    et_date_rules_follow(&rules, et_get(self->preprocessing, "reader"));
    return et_view_dates(out, &self->scratch, table, self->column, rules, true, err);
}

static et_status refuse_falling_time(const splitter *self, uint32_t row, et_error *err) {
    return et_cell_fail(self->table, self->column, row, err,
                        "this time is earlier than the one above; windows follow the file's order, so sort "
                        "it by time, oldest first");
}

/* Rows of the same time stay in the file's order. */
static et_status assign_by_time(splitter *self, et_error *err) {
    et_dates times;
    et_rows order = {.count = self->table->rows};
    ET_TRY(read_times(self, &times, err));
    uint32_t sorted = 1;
    while (sorted < order.count && time_of(times, sorted - 1) <= time_of(times, sorted)) sorted++;
    if (sorted < order.count && self->has_windows) return refuse_falling_time(self, sorted, err);
    if (sorted < order.count) {
        double *keys;
        ET_TRY(et_all_rows(&order, &self->scratch.pool, self->table, err));
        ET_NEW(&self->scratch.pool, keys, order.count, err);
        for (uint32_t row = 0; row < order.count; row++) keys[row] = time_of(times, row);
        ET_TRY(et_sort(keys, order.items, order.count, err));
    }
    cut_in_order(self, order);
    return ET_OK;
}

static et_status assign_by_hash(splitter *self, et_error *err) {
    if (et_holds_arrays(self->column))
        return et_config_fail(self->config, self->section, "column", err, "it holds arrays, not keys");
    for (uint32_t row = 0; row < self->table->rows; row++) {
        if (self->splits[row] == UNUSED) continue;
        et_cell_buffer buffer;
        const char *text =
            et_cell_is_missing(self->column, row) ? "" : et_cell_text(self->column, row, &buffer);
        double draw = (double)(et_hash(text, strlen(text), 0) >> 11) * 0x1p-53;
        self->splits[row] = draw < self->shares[ET_TRAINING]   ? ET_TRAINING
                            : draw < 1 - self->shares[ET_TEST] ? ET_VALIDATION
                                                               : ET_TEST;
    }
    return ET_OK;
}

static et_status assign_as_written(splitter *self, et_error *err) {
    static const char *const spellings[] = {"0 0.0 train training", "1 1.0 val valid validation dev",
                                            "2 2.0 test"};
    for (uint32_t row = 0; row < self->table->rows; row++) {
        if (self->splits[row] == UNUSED) continue;
        et_cell_buffer buffer;
        et_span text = et_span_of(et_cell_text(self->column, row, &buffer));
        uint8_t split = 0;
        while (split < ET_SPLIT_COUNT && !et_span_is_one_of(text, spellings[split])) split++;
        if (split == ET_SPLIT_COUNT)
            return et_cell_fail(self->table, self->column, row, err,
                                "'%.60s' names no split; expected 0, 1 or 2, or train, validation or test",
                                text.text);
        bool replaced =
            split == ET_TEST ? self->files.test : split == ET_VALIDATION && self->files.validation;
        self->splits[row] = replaced ? UNUSED : split;
    }
    return ET_OK;
}

/* Folders often come as train and test alone. Validation is then cut from the first, as beside a test file.
 */
static et_status assign_by_folder(splitter *self, et_error *err) {
    uint32_t sizes[UNUSED + 1] = {0};
    ET_TRY(assign_as_written(self, err));
    for (uint32_t row = 0; row < self->table->rows; row++) sizes[self->splits[row]]++;
    if (sizes[ET_VALIDATION] || self->files.validation) return ET_OK;
    self->sampled = sizes[ET_TRAINING];
    self->shares[ET_TRAINING] = 0.9;
    self->shares[ET_VALIDATION] = 0.1;
    choose_sizes(self, sizes);
    uint64_t key = et_random_key(self->seed, "split");
    for (uint32_t row = 0; row < self->table->rows; row++)
        if (self->splits[row] == ET_TRAINING) self->splits[row] = deal(sizes, et_random_bits(key, row));
    return ET_OK;
}

/* Leaves out each row whose horizon reaches a row of a later split, whose value it would give away. */
static void keep_horizons_apart(splitter *self) {
    uint64_t next[ET_SPLIT_COUNT] = {UINT64_MAX, UINT64_MAX, UINT64_MAX}; /* the nearest row of each, below */
    for (uint32_t row = self->table->rows; self->horizon && row--;) {
        uint8_t split = self->splits[row];
        if (split == UNUSED) continue;
        next[split] = row;
        for (int later = split + 1; later < ET_SPLIT_COUNT; later++)
            if (next[later] <= (uint64_t)row + self->horizon) self->splits[row] = UNUSED;
    }
}

static et_status assign(splitter *self, et_error *err) {
    const char *column = et_get_text(self->section, "column");
    bool fixed = et_text_is(self->section, "type", "fixed");
    self->column = fixed ? et_table_find(self->table, column) : NULL;
    if (self->column && self->column->flags & ET_COLUMN_SPLITS) return assign_by_folder(self, err);
    if (self->files.validation) return ET_OK;
    et_error absent;
    if (column && et_table_require(self->table, column, &self->column, &absent) != ET_OK)
        return et_config_fail(self->config, self->section, "column", err, "%s", absent.message);
    if (!fixed) ET_TRY(read_shares(self, err));
    if (!column) return assign_at_random(self, err);
    if (et_text_is(self->section, "type", "hash")) return assign_by_hash(self, err);
    if (!fixed && !et_text_is(self->section, "type", "datetime")) return assign_at_random(self, err);
    ET_TRY(fixed ? assign_as_written(self, err) : assign_by_time(self, err));
    keep_horizons_apart(self);
    return ET_OK;
}

static void write_list(const splitter *self, uint8_t split, et_outlet *outlet) {
    uint32_t rows[1024];
    for (uint32_t row = 0; row < self->table->rows;) {
        size_t count = 0;
        for (; row < self->table->rows && count < ET_COUNT(rows); row++) {
            rows[count] = row;
            count += self->splits[row] == split; /* a branch would be mispredicted */
        }
        et_outlet_put(outlet, rows, count * sizeof *rows);
    }
}

/* The size of each split, and then their rows. */
static et_status list_rows(splitter *self, et_outlet *outlet, et_error *err) {
    const et_table *table = self->table;
    ET_NEW(&self->scratch.pool, self->splits, table->rows, err);
    ET_TRY(draw_sample(self, err));
    ET_TRY(assign(self, err));
    uint32_t sizes[UNUSED + 1] = {0};
    for (uint32_t row = 0; row < table->rows; row++) sizes[self->splits[row]]++;
    if (!sizes[ET_TRAINING])
        return et_config_fail(self->config, self->section, NULL, err, "no row of %s is left for training%s",
                              table->path, self->horizon ? " with its whole horizon" : "");
    et_outlet_put(outlet, sizes, ET_SPLIT_COUNT * sizeof *sizes);
    for (int split = 0; split < ET_SPLIT_COUNT; split++) write_list(self, (uint8_t)split, outlet);
    return ET_OK;
}

static et_status write_splits(const void *user, et_outlet *outlet, et_error *err) {
    splitter self = *(const splitter *)user;
    et_status status = list_rows(&self, outlet, err);
    et_shelf_free(&self.scratch);
    return status;
}

/* Notes what the features ask of a split. */
static void consult_features(splitter *self, const char *key, bool are_outputs) {
    const json_t *list = et_get(et_config_root(self->config), key);
    const char *own = et_get_text(self->section, "column");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const char *format = et_get_text(et_get(item, "preprocessing"), "datetime_format");
        if (own && format && et_text_is(item, et_item_column_key(item), own)) self->date_format = format;
        self->has_windows |= et_item_reach(item) > 0;
        if (are_outputs) self->horizon = ET_MAX(self->horizon, (uint32_t)et_item_reach(item));
    }
}

et_status et_split_rows(et_rows out[ET_SPLIT_COUNT], et_shelf *shelf, const et_table *table,
                        const et_config *config, uint64_t seed, et_split_files files, et_error *err) {
    if (!table->rows) return et_fail(err, ET_INVALID, "%s has a header and no rows", table->path);
    const json_t *preprocessing = et_get(et_config_root(config), "preprocessing");
    splitter self = {table,          config,      preprocessing, et_get(preprocessing, "split"),
                     .files = files, .seed = seed};
    consult_features(&self, "input_features", false);
    consult_features(&self, "output_features", true);
    uint64_t choices[] = {seed, files.validation, files.test, self.horizon, self.has_windows};
    uint64_t settings =
        et_hash(choices, sizeof choices, et_hash_json(preprocessing, et_hash_text(self.date_format, 0)));
    et_derived lists;
    ET_TRY(et_derive(&lists, shelf, table,
                     (et_derivation){"splits", settings, write_splits, &self, .changeable = true}, err));
    uint32_t *sizes = lists.data, *next = sizes + ET_SPLIT_COUNT;
    for (int split = 0; split < ET_SPLIT_COUNT; next += sizes[split++])
        out[split] = (et_rows){next, sizes[split]};
    return ET_OK;
}

static et_status check_times(splitter *self, const et_notices *notices, et_error *err) {
    et_dates times;
    uint32_t repeats = 0;
    ET_TRY(read_times(self, &times, err));
    for (uint32_t row = 1; row < self->table->rows; row++) {
        if (time_of(times, row) < time_of(times, row - 1)) return refuse_falling_time(self, row, err);
        repeats += time_of(times, row) == time_of(times, row - 1);
    }
    if (repeats)
        et_notice(notices,
                  "warning: %s: %u rows have the time of the row above; windows run over all rows as one "
                  "series, so several series need a column each",
                  self->table->path, repeats);
    return ET_OK;
}

et_status et_check_time_order(const et_table *table, const et_config *config, const et_notices *notices,
                              et_error *err) {
    const json_t *preprocessing = et_get(et_config_root(config), "preprocessing");
    splitter self = {table, config, preprocessing, .section = et_get(preprocessing, "split")};
    consult_features(&self, "input_features", false);
    consult_features(&self, "output_features", true);
    if (!self.has_windows || !et_text_is(self.section, "type", "datetime")) return ET_OK;
    self.column = et_table_find(table, et_get_text(self.section, "column"));
    et_status status = self.column ? check_times(&self, notices, err) : ET_OK;
    et_shelf_free(&self.scratch);
    return status;
}
