#include "data/split.h"

#include "base/random.h"
#include "data/cell.h"
#include "data/date.h"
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
    et_rows order;   /* the sampled rows, shuffled */
    uint8_t *splits; /* [table rows]: an et_split, or UNUSED */
    et_pool scratch;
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

static et_status draw_sample(splitter *self, uint64_t seed, et_error *err) {
    et_rows *order = &self->order;
    ET_TRY(et_all_rows(order, &self->scratch, self->table, err));
    uint64_t key = et_random_key(seed, "split");
    for (uint32_t i = 1; i < order->count; i++) {
        uint32_t other = (uint32_t)(et_random_bits(key, i) % (i + 1));
        order->items[i] = order->items[other];
        order->items[other] = i;
    }
    double ratio = et_get_real(self->preprocessing, "sample_ratio");
    int64_t size = et_get_int(self->preprocessing, "sample_size");
    if (size && ratio < 1)
        return et_config_fail(self->config, self->preprocessing, "sample_size", err,
                              "set this or sample_ratio, not both");
    order->count = size ? (uint32_t)ET_MIN(size, (int64_t)order->count) : round_up(ratio * order->count);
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

/* Cuts `order` into consecutive parts. Held-out splits get a few rows even in a tiny table. */
static void cut_in_order(splitter *self) {
    uint32_t count = self->order.count, sizes[ET_SPLIT_COUNT];
    sizes[ET_TRAINING] = ET_MIN(count, round_up(self->shares[ET_TRAINING] * count));
    uint32_t rest = count - sizes[ET_TRAINING];
    sizes[ET_VALIDATION] =
        self->shares[ET_TEST] > 0 ? ET_MIN(rest, round_down(self->shares[ET_VALIDATION] * count)) : rest;
    sizes[ET_TEST] = rest - sizes[ET_VALIDATION];
    for (int split = ET_VALIDATION; split <= ET_TEST; split++)
        for (; self->shares[split] > 0 && sizes[split] < FEWEST_ROWS && sizes[ET_TRAINING] > FEWEST_ROWS;
             sizes[split]++)
            sizes[ET_TRAINING]--;
    const uint32_t *row = self->order.items;
    for (int split = 0; split < ET_SPLIT_COUNT; split++)
        for (uint32_t i = 0; i < sizes[split]; i++) self->splits[*row++] = (uint8_t)split;
}

/* Spreads each class evenly along the order, so that every stretch of it has the same mix. */
static et_status order_by_class(splitter *self, et_error *err) {
    et_levels levels;
    uint32_t *totals, *seen;
    double *keys;
    ET_TRY(et_table_levels(self->table, self->column, &self->scratch, &levels, err));
    ET_NEW(&self->scratch, totals, levels.count, err);
    ET_NEW(&self->scratch, seen, levels.count, err);
    ET_NEW(&self->scratch, keys, self->order.count, err);
    for (uint32_t i = 0; i < self->order.count; i++) totals[levels.codes[self->order.items[i]]]++;
    for (uint32_t i = 0; i < self->order.count; i++) {
        uint32_t level = levels.codes[self->order.items[i]];
        keys[i] = (seen[level]++ + 0.5) / totals[level];
    }
    return et_sort(keys, self->order.items, self->order.count, err);
}

/* Returns the first row that is no date, or the number of rows. */
static uint32_t read_dates(const splitter *self, bool day_first, double *times) {
    uint32_t row = 0;
    et_cell_buffer buffer;
    while (row < self->table->rows &&
           et_parse_date(et_cell_text(self->column, row, &buffer), day_first, &times[row]))
        row++;
    return row;
}

static et_status read_times(splitter *self, const double **out, et_error *err) {
    const et_table *table = self->table;
    for (uint32_t row = 0; row < table->rows; row++)
        if (et_cell_is_missing(self->column, row))
            return et_cell_fail(table, self->column, row, err, "a datetime split needs a time in every row");
    if (self->column->kind != ET_COLUMN_TEXT) return et_table_numbers(table, self->column, out, err);
    const json_t *reader = et_get(self->preprocessing, "reader");
    double *times[2];
    uint32_t readable[2] = {0};
    for (int day_first = 0; day_first < 2; day_first++) {
        ET_NEW(&self->scratch, times[day_first], table->rows, err);
        if (!et_is_chosen(reader, "day_first") || et_get_bool(reader, "day_first") == day_first)
            readable[day_first] = read_dates(self, day_first, times[day_first]);
    }
    et_cell_buffer buffer;
    int best = readable[1] > readable[0];
    if (readable[best] < table->rows)
        return et_cell_fail(table, self->column, readable[best], err,
                            "'%.60s' is not a date like those above it; 2024-03-04 15:30:00 always works",
                            et_cell_text(self->column, readable[best], &buffer));
    for (uint32_t row = 0; readable[0] == readable[1] && row < table->rows; row++)
        if (times[0][row] != times[1][row])
            return et_cell_fail(
                table, self->column, row, err,
                "'%.60s' could have the day or the month first; set preprocessing.reader.day_first "
                "to true or false",
                et_cell_text(self->column, row, &buffer));
    *out = times[best];
    return ET_OK;
}

/* Rows of the same time stay in the file's order. */
static et_status order_by_time(splitter *self, et_error *err) {
    const double *times;
    double *keys;
    et_rows order = self->order;
    ET_TRY(read_times(self, &times, err));
    ET_NEW(&self->scratch, keys, order.count, err);
    for (uint32_t i = 0; i < order.count; i++) keys[i] = order.items[i];
    ET_TRY(et_sort(keys, order.items, order.count, err));
    for (uint32_t i = 0; i < order.count; i++) keys[i] = times[order.items[i]];
    return et_sort(keys, order.items, order.count, err);
}

static et_status assign_by_hash(splitter *self, et_error *err) {
    et_levels levels;
    ET_TRY(et_table_levels(self->table, self->column, &self->scratch, &levels, err));
    for (uint32_t i = 0; i < self->order.count; i++) {
        uint32_t row = self->order.items[i], level = levels.codes[row];
        const char *text = levels.missing[level] ? "" : et_level_text(&levels, level);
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
    for (uint32_t i = 0; i < self->order.count; i++) {
        et_cell_buffer buffer;
        uint32_t row = self->order.items[i];
        et_span text = et_span_of(et_cell_text(self->column, row, &buffer));
        uint8_t split = 0;
        while (split < ET_SPLIT_COUNT && !et_span_is_one_of(text, spellings[split])) split++;
        if (split == ET_SPLIT_COUNT)
            return et_cell_fail(self->table, self->column, row, err,
                                "'%.60s' names no split; expected 0, 1 or 2, or train, validation or test",
                                text.text);
        self->splits[row] = split == ET_TEST && self->files.test ? UNUSED : split;
    }
    return ET_OK;
}

static et_status assign(splitter *self, et_error *err) {
    if (self->files.validation) {
        for (uint32_t i = 0; i < self->order.count; i++) self->splits[self->order.items[i]] = ET_TRAINING;
        return ET_OK;
    }
    const char *column = et_get_text(self->section, "column");
    et_error absent;
    if (column && et_table_require(self->table, column, &self->column, &absent) != ET_OK)
        return et_config_fail(self->config, self->section, "column", err, "%s", absent.message);
    if (et_text_is(self->section, "type", "fixed")) return assign_as_written(self, err);
    ET_TRY(read_shares(self, err));
    if (et_text_is(self->section, "type", "hash")) return assign_by_hash(self, err);
    if (et_text_is(self->section, "type", "stratify")) ET_TRY(order_by_class(self, err));
    if (et_text_is(self->section, "type", "datetime")) ET_TRY(order_by_time(self, err));
    cut_in_order(self);
    return ET_OK;
}

static et_status split_rows(splitter *self, et_rows out[ET_SPLIT_COUNT], et_pool *pool, uint64_t seed,
                            et_error *err) {
    const et_table *table = self->table;
    if (!table->rows) return et_fail(err, ET_INVALID, "%s has a header and no rows", table->path);
    ET_NEW(&self->scratch, self->splits, table->rows, err);
    memset(self->splits, UNUSED, table->rows);
    ET_TRY(draw_sample(self, seed, err));
    ET_TRY(assign(self, err));
    uint32_t sizes[UNUSED + 1] = {0};
    for (uint32_t row = 0; row < table->rows; row++) sizes[self->splits[row]]++;
    if (!sizes[ET_TRAINING])
        return et_config_fail(self->config, self->section, NULL, err, "no row of %s is left for training",
                              table->path);
    for (int split = 0; split < ET_SPLIT_COUNT; split++) {
        out[split].count = 0;
        ET_NEW(pool, out[split].items, sizes[split], err);
    }
    for (uint32_t row = 0; row < table->rows; row++) {
        et_rows *rows = &out[self->splits[row]];
        if (self->splits[row] != UNUSED) rows->items[rows->count++] = row;
    }
    return ET_OK;
}

et_status et_split_rows(et_rows out[ET_SPLIT_COUNT], et_pool *pool, const et_table *table,
                        const et_config *config, uint64_t seed, et_split_files files, et_error *err) {
    const json_t *preprocessing = et_get(et_config_root(config), "preprocessing");
    splitter self = {table, config, preprocessing, et_get(preprocessing, "split"), .files = files};
    et_status status = split_rows(&self, out, pool, seed, err);
    et_pool_free(&self.scratch);
    return status;
}
