#include "data/transform.h"

#include <float.h>
#include <math.h>

/* Cells go through each stage in blocks, so that the loads of many independent searches overlap. */
enum {
    BLOCK = 64
};

double et_number_filled(const et_feature *feature, double cell) {
    if (cell >= feature->lowest && cell <= feature->highest) return cell;
    et_gap_rule rule = isnan(cell) ? feature->missing : feature->outlier;
    if (rule == ET_GAP_LEARN || (rule == ET_GAP_DROP && feature->is_output)) return NAN;
    return isnan(cell) ? feature->fill.items[0] : feature->outlier_fill;
}

static void load_block(const et_feature *feature, const double *numbers, const uint32_t *rows, size_t first,
                       size_t count, double *block) {
    for (size_t i = 0; i < count; i++)
        block[i] = et_number_filled(feature, numbers[rows ? rows[first + i] : first + i]);
}

static double clamp(double value, double least, double greatest) {
    value = value < least ? least : value;
    return value > greatest ? greatest : value;
}

/* Replaces each value by the fraction of the way that it lies along its interval between two or more `edges`,
 * and gives that interval. NaN stays. */
static void locate(et_reals edges, double *block, int *intervals, size_t count) {
    for (size_t i = 0; i < count; i++) intervals[i] = 0;
    for (int left = edges.count - 1; left > 1; left -= left / 2)
        for (size_t i = 0; i < count; i++)
            intervals[i] += -(edges.items[intervals[i] + left / 2] <= block[i]) & left / 2;
    for (size_t i = 0; i < count; i++) {
        const double *edge = edges.items + intervals[i];
        block[i] = clamp((block[i] - edge[0]) / (edge[1] - edge[0]), 0, 1);
    }
}

static void interpolate(et_reals from, et_reals to, double *block, size_t count) {
    if (from.count == 1) {
        for (size_t i = 0; i < count; i++) block[i] = isnan(block[i]) ? NAN : to.items[0];
        return;
    }
    int intervals[BLOCK];
    locate(from, block, intervals, count);
    for (size_t i = 0; i < count; i++) {
        const double *ends = to.items + intervals[i];
        block[i] = ends[0] + block[i] * (ends[1] - ends[0]);
    }
}

static void normalise(const et_feature *feature, double *block, size_t count) {
    double center = feature->center.items[0], spread = feature->spread.items[0];
    if (feature->scaling == ET_SCALING_QUANTILE)
        interpolate(feature->knots, feature->scores, block, count);
    else if (feature->scaling == ET_SCALING_LOG1P)
        for (size_t i = 0; i < count; i++) block[i] = log1p(block[i]);
    else
        for (size_t i = 0; i < count; i++) block[i] = clamp((block[i] - center) / spread, -FLT_MAX, FLT_MAX);
}

void et_number_values(const et_feature *feature, const double *numbers, const uint32_t *rows, size_t count,
                      float *out, size_t stride) {
    for (size_t first = 0; first < count; first += BLOCK) {
        size_t size = ET_MIN(count - first, BLOCK);
        double block[BLOCK];
        load_block(feature, numbers, rows, first, size, block);
        normalise(feature, block, size);
        for (size_t i = 0; i < size; i++) out[(first + i) * stride] = isnan(block[i]) ? 0 : (float)block[i];
    }
}

void et_number_positions(const et_feature *feature, const double *numbers, const uint32_t *rows, size_t count,
                         float *out, size_t stride) {
    for (size_t first = 0; first < count; first += BLOCK) {
        size_t size = ET_MIN(count - first, BLOCK);
        double block[BLOCK];
        int bins[BLOCK];
        load_block(feature, numbers, rows, first, size, block);
        locate(feature->edges, block, bins, size);
        for (size_t i = 0; i < size; i++)
            out[(first + i) * stride] = isnan(block[i]) ? -1 : (float)(bins[i] + block[i]);
    }
}

void et_feature_restore(const et_feature *feature, const float *values, double *out) {
    for (int i = 0; i < feature->width; i++) {
        int own = i % feature->center.count;
        out[i] = values[i] * feature->spread.items[own] + feature->center.items[own];
    }
    if (feature->scaling == ET_SCALING_LOG1P) out[0] = expm1(out[0]);
    if (feature->scaling == ET_SCALING_QUANTILE) interpolate(feature->scores, feature->knots, out, 1);
}
