#!/bin/bash
# Placement as hybrid job scripts ask for it from Open MPI 4 and 5.
. "$(dirname "$0")/common"

expect "ppr:1:socket:pe=2" "0 $both" "$(job mpirun --np 1 --report-bindings --map-by ppr:1:socket:pe=2 --bind-to core ./show @cpus)"
expect "ppr:2:node:PE=1, no -np" "0 $a|1 $b" "$(job mpirun --map-by ppr:2:node:PE=1 --rank-by slot ./show @cpus)"
expect "overload-allowed" "0|1|2" "$(job mpirun -np 3 --map-by :OVERSUBSCRIBE --bind-to core:overload-allowed ./show)"
expect "pe-list, ordered" "0 $a|1 $b" "$(job mpirun -np 2 --bind-to core --map-by "pe-list=$a,$b:ordered" ./show @cpus)"
expect "--display bind" "0" "$(job mpirun -np 1 --display bind ./show | grep -o '^0')"
expect "PRTE_MCA_ binding policy" "0 $both|1 $both" "$(job env PRTE_MCA_hwloc_default_binding_policy=none mpirun -np 2 ./show @cpus)"
expect "PRTE_MCA_ mapping policy" "0" "$(job env PRTE_MCA_rmaps_default_mapping_policy=ppr:1:node mpirun ./show)"
expect "OMPI_MCA_ binding policy" "0 $both|1 $both" "$(job env OMPI_MCA_hwloc_base_binding_policy=none mpirun -np 2 ./show @cpus)"
exit $failed
