# Messages between workers.

etude_layer(comm ledger)
