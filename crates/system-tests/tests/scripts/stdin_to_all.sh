#!/bin/bash
# An input deck for every rank: Intel MPI's -s all. With Open MPI's --stdin none a loop keeps its input.
. "$(dirname "$0")/common"

echo deck >deck
expect "-s all" "deck|deck" "$(input=deck job mpirun -np 2 -s all head -n 1)"
head -c 3000000 /dev/urandom >long
late='[ "$PMI_RANK" = 0 ] || until [ -e read ]; do sleep 0.1; done; cmp - long && touch read && echo same'
expect "a rank that reads late holds up no other" "same|same" "$(input=long job mpirun -np 2 -s 0-1 sh -c "$late")"
printf 'a\nb\nc\n' >cases
expect "--stdin none in a loop" "0 a|0 b|0 c" \
    "$(input=cases job bash -c 'while read -r name; do mpirun -np 1 --stdin none ./show "$name"; done')"
exit $failed
