#!/bin/bash
# Lines of Intel MPI job scripts.
. "$(dirname "$0")/common"

expect "-genv NAME=VALUE" "0 1|1 1" \
    "$(job mpirun -np 2 -genv I_MPI_PIN_DOMAIN=auto -genv I_MPI_PIN_ORDER=bunch -genv OMP_NUM_THREADS=1 ./show @OMP_NUM_THREADS)"
expect "-env NAME=VALUE for each program" "0 4|1 1" \
    "$(job mpirun -np 1 -env OMP_NUM_THREADS=4 ./show @OMP_NUM_THREADS : -np 1 -env OMP_NUM_THREADS=1 ./show @OMP_NUM_THREADS)"
expect "-bootstrap, -hosts and -ppn" "0|1" "$(job mpirun -bootstrap ssh -hosts localhost -ppn 2 -genvall ./show)"
expect "I_MPI_PIN=off" "0 $both|1 $both" "$(job env I_MPI_PIN=off mpirun -np 2 ./show @cpus)"
expect "I_MPI_PIN_PROCESSOR_LIST" "0 $b" "$(job env I_MPI_PIN_PROCESSOR_LIST="$b" mpirun -np 1 ./show @cpus)"
expect "I_MPI_PERHOST" "0" "$(job env I_MPI_PERHOST=1 mpirun -hosts localhost ./show)"
expect "pinning by -genv" "0 $b|1 $a" "$(job mpirun -np 2 -genv I_MPI_PIN_PROCESSOR_LIST "$b,$a" ./show @cpus)"
expect "an option overrides a variable" "0 $a|1 $b" "$(job env I_MPI_PIN=off mpirun -np 2 -bind-to core ./show @cpus)"
expect "so does a parameter" "0 $both|1 $both" \
    "$(job env I_MPI_PIN_DOMAIN=core mpirun -np 2 --mca hwloc_base_binding_policy none ./show @cpus)"
expect "and a count of cores" "0 $both" "$(job env I_MPI_PIN_DOMAIN=core mpirun -np 1 --map-by slot:PE=2 ./show @cpus)"
expect "a time limit by -genv" "exit 110" "$(job mpirun -np 1 -genv I_MPI_JOB_TIMEOUT 1 sleep 15)"
job env HYDRA_LAUNCHER=ssh HYDRA_LAUNCHER_EXEC=site-shell mpirun -hosts far true >/dev/null
expect "a launcher's kind keeps its command" "site-shell" "$(grep -o site-shell job.err | head -n 1)"
echo '-n 2 : ./show a' >config && echo localhost >hosts
expect "mpirun_rsh -config" "0 a|1 a" "$(job mpirun_rsh -config config -hostfile hosts)"
expect "domains that must share" "0 $both|1 $both" \
    "$(job env I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=2 mpirun -np 2 ./show @cpus)"
job env I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=1 I_MPI_ADJUST_BCAST=3 mpirun -np 1 true >/dev/null
expect "what is not honoured is named, and tuning is not" "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST" "$(grep -o 'I_MPI\w*' job.err)"
expect "mpirun_rsh" "0 1|1 1" "$(job mpirun_rsh -np 2 localhost localhost ONE=1 ./show @ONE)"
expect "mpiexec.hydra" "0|1" "$(job "$prefix/bin/mpiexec.hydra" -n 2 ./show)"
exit $failed
