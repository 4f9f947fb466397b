#include "data/image/crew.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MOST_THREADS = 32
};

typedef struct {
    et_crew *crew;
    pthread_t thread;
    et_bench bench;
} member;

struct et_crew {
    pthread_mutex_t lock;
    pthread_cond_t posted, idle;
    bool closing;
    int wanted, started; /* members, the owner first */

    et_crew_task *task;
    void *user;
    size_t count, next, running;
    et_status status;
    size_t failed_at;
    et_error error;

    member members[];
};

/* Holds the lock, except during a task. */
static void work(et_crew *crew, et_bench *bench) {
    while (crew->next < crew->count) {
        size_t index = crew->next++;
        et_error err;
        crew->running++;
        pthread_mutex_unlock(&crew->lock);
        et_status status = crew->task(crew->user, index, bench, &err);
        pthread_mutex_lock(&crew->lock);
        if (status != ET_OK && (crew->status == ET_OK || index < crew->failed_at)) {
            crew->status = status;
            crew->failed_at = index;
            crew->error = err;
            crew->count = 0;
        }
        if (!--crew->running) pthread_cond_signal(&crew->idle);
    }
}

static void *serve(void *user) {
    member *self = user;
    et_crew *crew = self->crew;
    pthread_mutex_lock(&crew->lock);
    for (work(crew, &self->bench); !crew->closing; work(crew, &self->bench))
        pthread_cond_wait(&crew->posted, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

et_status et_crew_new(et_crew **out, int threads, et_error *err) {
    int wanted = ET_MAX(1, ET_MIN(threads, MOST_THREADS));
    *out = calloc(1, sizeof **out + (size_t)wanted * sizeof(member));
    if (!*out) return et_fail_memory(err);
    **out = (et_crew){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER,
                      .wanted = wanted, .started = 1};
    return ET_OK;
}

void et_crew_free(et_crew *crew) {
    if (!crew) return;
    pthread_mutex_lock(&crew->lock);
    crew->count = 0;
    crew->closing = true;
    pthread_cond_broadcast(&crew->posted);
    pthread_mutex_unlock(&crew->lock);
    for (int i = 0; i < crew->started; i++) {
        if (i) pthread_join(crew->members[i].thread, NULL);
        et_bench_free(&crew->members[i].bench);
    }
    free(crew);
}

void et_crew_abandon(et_crew *crew) {
    pthread_mutex_lock(&crew->lock);
    crew->count = 0;
    while (crew->running) pthread_cond_wait(&crew->idle, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}

void et_crew_start(et_crew *crew, size_t count, et_crew_task *task, void *user) {
    et_crew_abandon(crew);
    pthread_mutex_lock(&crew->lock);
    crew->task = task;
    crew->user = user;
    crew->count = count;
    crew->next = 0;
    crew->status = ET_OK;
    pthread_mutex_unlock(&crew->lock);
    pthread_cond_broadcast(&crew->posted);
    /* A thread that cannot start leaves its share to the others. */
    for (member *next = &crew->members[crew->started]; crew->started < crew->wanted; next++) {
        next->crew = crew;
        if (pthread_create(&next->thread, NULL, serve, next) == 0)
            crew->started++;
        else
            crew->wanted = crew->started;
    }
}

et_status et_crew_finish(et_crew *crew, et_error *err) {
    pthread_mutex_lock(&crew->lock);
    work(crew, &crew->members[0].bench);
    while (crew->running) pthread_cond_wait(&crew->idle, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
    if (crew->status != ET_OK) *err = crew->error;
    return crew->status;
}
