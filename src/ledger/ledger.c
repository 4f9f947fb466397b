#include "ledger/ledger.h"

#include "base/machine.h"
#include "ledger/op_table.h"

void et_ledger_start(et_ledger *ledger) {
    *ledger = (et_ledger){.since = et_now(), .current = ET_PHASE_PREPARATION};
}

et_phase et_ledger_enter(et_ledger *ledger, et_phase phase) {
    if (!ledger) return phase;
    double now = et_now();
    et_phase left = ledger->current;
    ledger->seconds[left] += now - ledger->since;
    if (ledger->ops) et_op_table_add_phase(ledger->ops, left, ledger->since, now);
    ledger->since = now;
    ledger->current = phase;
    return left;
}

double et_ledger_total(const et_ledger *ledger) {
    double total = 0;
    for (int phase = 0; phase < ET_PHASE_COUNT; phase++) total += ledger->seconds[phase];
    return total;
}

const char *et_phase_name(et_phase phase) {
    static const char *const names[ET_PHASE_COUNT] = {
        "preparation", "input",      "forward",     "backward", "update",   "communication",
        "waiting",     "evaluation", "checkpoints", "logging",  "callbacks"};
    return names[phase];
}
