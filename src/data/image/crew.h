/* Threads that work through a list of images while their owner does something else. They sleep between lists,
 * and are apart from the OpenMP pool, which is training meanwhile. */
#ifndef ET_DATA_IMAGE_CREW_H
#define ET_DATA_IMAGE_CREW_H

#include "data/image/picture.h"

typedef struct et_crew et_crew;
typedef et_status et_crew_task(void *user, size_t index, et_bench *bench, et_error *err);

/* `threads` counts the owner's. The others start with the first list. */
et_status et_crew_new(et_crew **out, int threads, et_error *err);
void et_crew_free(et_crew *crew); /* accepts NULL */

/* Starts tasks 0 to count - 1, in place of what is left of the list before. */
void et_crew_start(et_crew *crew, size_t count, et_crew_task *task, void *user);
/* Joins in until the list is done. Of several failures it returns the first in the list. */
et_status et_crew_finish(et_crew *crew, et_error *err);
/* Waits only for the tasks that have begun. */
void et_crew_abandon(et_crew *crew);

#endif
