#!/bin/bash
# Output of each rank in files, and unbuffered, in Open MPI's spellings.
. "$(dirname "$0")/common"

expect "--output-filename into a new folder" "1 a" \
    "$(job mpirun -np 2 --output-filename new/run ./show a >/dev/null; grep -rh '^1' new 2>/dev/null)"
expect "--output dir= (Open MPI 5)" "1 a" "$(job mpirun -np 2 --output dir=five ./show a >/dev/null; cat five/*/rank.1/stdout 2>/dev/null)"
expect "--output file=, with no copy" "0 a" "$(job mpirun -np 1 --output file=log:nocopy ./show a | tr -d '\n'; cat log.1.0.out)"
expect "--output :raw (Open MPI 5)" "0 a" "$(job mpirun -np 1 --output :raw ./show a)"
exit $failed
