/* Where each worker's time went, and whether one holds the others up. */
#include "base/json.h"
#include "comm/collectives.h"
#include "train/trainer.h"

static double computing(const et_timesheet *sheet) {
    return sheet->seconds[ET_PHASE_INPUT] + sheet->seconds[ET_PHASE_FORWARD] +
           sheet->seconds[ET_PHASE_BACKWARD];
}

/* The busiest worker is to blame only if it is slow for its rows too, and the others really waited. */
et_straggler et_find_straggler(const et_timesheet *sheets, int workers) {
    const double least_slowness = 1.3, least_share = 0.15, least_seconds = 0.5;
    int busiest = 0, others = 0;
    double seconds = 0, rows = 0, waiting = 0;
    for (int rank = 0; rank < workers; rank++)
        if (computing(&sheets[rank]) > computing(&sheets[busiest])) busiest = rank;
    for (int rank = 0; rank < workers; rank++) {
        if (rank == busiest || sheets[rank].rows == 0) continue;
        others++;
        seconds += computing(&sheets[rank]);
        rows += (double)sheets[rank].rows;
        waiting += sheets[rank].seconds[ET_PHASE_WAITING];
    }
    if (!others || sheets[busiest].rows == 0) return (et_straggler){.rank = -1};
    double slowness = computing(&sheets[busiest]) / (double)sheets[busiest].rows / (seconds / rows);
    bool guilty =
        slowness >= least_slowness && waiting >= least_share * seconds && waiting / others >= least_seconds;
    return (et_straggler){guilty ? busiest : -1, slowness, waiting / others};
}

et_status et_compare_workers(et_trainer *trainer, et_error *err) {
    const et_training *job = trainer->job;
    if (!job->comm) return ET_OK;
    et_phase interrupted = et_ledger_enter(job->ledger, ET_PHASE_WAITING);
    memcpy(trainer->timesheets[et_comm_rank(job->comm)].seconds, job->ledger->seconds,
           sizeof job->ledger->seconds);
    ET_TRY(et_gather_to_all(job->comm, trainer->timesheets, sizeof *trainer->timesheets, err));
    et_ledger_enter(job->ledger, interrupted);
    et_straggler found = et_find_straggler(trainer->timesheets, et_comm_size(job->comm));
    if (found.rank < 0 || trainer->named_straggler) return ET_OK;
    trainer->named_straggler = true;
    et_notice(
        job->notices,
        "warning: worker %d on %s is a straggler: a row takes it %.1f times as long as the others, who have "
        "waited %.1f s each. See what else runs on its cores, or resume without it",
        found.rank, et_comm_host(job->comm, found.rank), found.slowness, found.waiting);
    return ET_OK;
}

static et_status describe_worker(json_t *list, const et_trainer *trainer, int rank, bool straggles,
                                 et_error *err) {
    const et_timesheet *sheet = &trainer->timesheets[rank];
    json_t *worker = json_pack("{si so sI sb s{}}", "rank", rank, "host",
                               et_json_text(et_comm_host(trainer->job->comm, rank)), "rows",
                               (json_int_t)sheet->rows, "straggler", straggles, "seconds");
    ET_TRY(et_json_append(list, worker, err));
    for (et_phase phase = 0; phase < ET_PHASE_COUNT; phase++)
        ET_TRY(et_json_set(json_object_get(worker, "seconds"), et_phase_name(phase),
                           json_real(sheet->seconds[phase]), err));
    return ET_OK;
}

et_status et_describe_workers(et_trainer *trainer, et_error *err) {
    int workers = et_comm_size(trainer->job->comm);
    if (!trainer->job->comm) return ET_OK;
    ET_TRY(et_compare_workers(trainer, err));
    ET_ALLOC(trainer->result->workers, json_array(), err);
    int straggler = et_find_straggler(trainer->timesheets, workers).rank;
    for (int rank = 0; rank < workers; rank++)
        ET_TRY(describe_worker(trainer->result->workers, trainer, rank, rank == straggler, err));
    return ET_OK;
}
