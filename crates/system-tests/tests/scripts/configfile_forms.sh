#!/bin/bash
# -configfile as the standard defines it (comments, and lines continued by a backslash), and as Hydra's users write it.
. "$(dirname "$0")/common"

printf '# two programs\n-n 1 ./show a\n\n-n 2 ./show b\n' >plain
expect "one program on each line" "0 a|1 b|2 b" "$(job mpiexec -configfile plain)"
printf -- '-n 1 ./show a \\\n  b\n-n 1 \\\n ./show c\n' >continued
expect "continued lines" "0 a b|1 c" "$(job mpiexec -configfile continued)"
printf -- '-n 1 ./show a :\n-n 1 ./show b\n' >colons
expect "lines that end in a colon" "0 a|1 b" "$(job mpiexec -configfile colons)"
printf -- '-np 1 -env CARD 0 ./show @CARD\n-np 1 -env CARD 1 ./show @CARD\n' >cards
expect "a variable for each line" "0 0|1 1" "$(job mpiexec -configfile cards)"
printf -- '-genv ALL 1\r\n-n 1 ./show @ALL\r\n' >global
expect "a line of options, from a pipe" "0 1" "$(job env I_MPI_PIN=off mpiexec -configfile <(cat global))"
exit $failed
