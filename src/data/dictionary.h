/* Numbers distinct texts in order of first appearance. */
#ifndef ET_DATA_DICTIONARY_H
#define ET_DATA_DICTIONARY_H

#include "base/text.h"
#include "data/cell.h"

/* A zeroed dictionary is empty. */
typedef struct {
    uint32_t count, slot_count;
    uint32_t *slots;  /* open addressing: an id plus one, or 0 */
    uint64_t *starts; /* [count + 1]: offsets into `text` */
    et_text text;
} et_dictionary;

/* The text's id, which is the old `count` if the text is new; -1 when memory runs out. */
int32_t et_dictionary_add(et_dictionary *dictionary, et_span text);
/* -1 if the text is absent. */
int32_t et_dictionary_find(const et_dictionary *dictionary, et_span text);
/* NUL-terminated, and valid until the next addition. */
et_span et_dictionary_text(const et_dictionary *dictionary, uint32_t id);
/* Empties it, keeping its memory. */
void et_dictionary_clear(et_dictionary *dictionary);
void et_dictionary_free(et_dictionary *dictionary);

#endif
