#include "data/tasks.h"

#include "base/team.h"

#include <stdatomic.h>

typedef struct {
    size_t count;
    et_task *task;
    void *user;
    et_error *err;
    atomic_size_t next;
    atomic_int status;
} task_list;

static void work(void *user, et_worker worker) {
    (void)worker;
    task_list *list = user;
    for (size_t index; list->status == ET_OK && (index = list->next++) < list->count;) {
        et_error err;
        int none = ET_OK, status = (int)list->task(list->user, index, &err);
        if (status != ET_OK && atomic_compare_exchange_strong(&list->status, &none, status)) *list->err = err;
    }
}

et_status et_run_tasks(int threads, size_t count, et_task *task, void *user, et_error *err) {
    task_list list = {.count = count, .task = task, .user = user, .err = err};
    et_team_run((int)ET_MIN((size_t)threads, count), work, &list);
    return (et_status)list.status;
}
