#include "data/census.h"

#include <stdlib.h>
#include <string.h>

et_counted_word *et_census_meet(et_census *census, et_span text) {
    uint32_t known = census->texts.count;
    int32_t id = et_dictionary_add(&census->texts, text);
    if (id < 0) return NULL;
    if ((uint32_t)id == known) {
        census->words = et_pool_grow(&census->pool, census->words, known, sizeof(et_counted_word));
        if (!census->words) return NULL;
        census->words[id] = (et_counted_word){0};
    }
    et_counted_word *word = &census->words[id];
    word->repeats = word->cell == census->cell ? word->repeats + 1 : 0;
    word->cell = census->cell;
    return word;
}

static int by_frequency(const void *left, const void *right) {
    const et_counted_word *a = left, *b = right;
    return a->count != b->count ? (a->count > b->count ? -1 : 1) : strcmp(a->text, b->text);
}

et_status et_census_rank(et_census *census, int reserved, int64_t most, int64_t fewest, et_feature *feature,
                         const char ***labels, et_pool *pool, et_error *err) {
    int64_t count = census->words ? census->texts.count : 0, kept = 0;
    for (uint32_t id = 0; id < count; id++)
        census->words[id].text = et_dictionary_text(&census->texts, id).text;
    if (count) qsort(census->words, (size_t)count, sizeof *census->words, by_frequency);
    while (kept < ET_MIN(count, most) && census->words[kept].count >= (uint64_t)fewest) kept++;
    ET_NEW(pool, *labels, reserved + kept, err);
    for (int64_t i = 0; i < kept; i++)
        ET_ALLOC((*labels)[reserved + i], et_pool_printf(pool, "%s", census->words[i].text), err);
    feature->labels = *labels;
    feature->classes = reserved + (int)kept;
    return ET_OK;
}

void et_census_free(et_census *census) {
    et_dictionary_free(&census->texts);
    et_pool_free(&census->pool);
}
