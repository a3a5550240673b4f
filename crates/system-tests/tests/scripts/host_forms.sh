#!/bin/bash
# Host lists and files in the forms that Open MPI documents.
. "$(dirname "$0")/common"

expect "localhost:*" "0|1" "$(job mpirun -host 'localhost:*' ./show)"
expect "localhost:auto" "0|1" "$(job mpirun -host localhost:auto ./show)"
echo "localhost port=2222 slots=2" >port
expect "port=" "0|1" "$(job mpirun -np 2 --hostfile port ./show)"
echo "localhost slots=1 max_slots=2" >most
expect "up to max_slots" "0|1" "$(job mpirun -np 2 --oversubscribe --hostfile most ./show)"
expect "past max_slots" "exit 1" "$(job mpirun -np 3 --oversubscribe --hostfile most ./show)"
echo "localhost slots=2" >two
expect "-host +n0" "0" "$(job mpirun -np 1 --hostfile two -host +n0 ./show)"
exit $failed
