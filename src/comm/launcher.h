/* What a launcher, such as mpirun or srun, has told this process. */
#ifndef ET_COMM_LAUNCHER_H
#define ET_COMM_LAUNCHER_H

/* 1 without a launcher. */
int et_launched_ranks(void);

#endif
