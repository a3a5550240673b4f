#%Module1.0
module-whatis "Ferry MPI: MPI-5.0, which also runs programs built with Open MPI or MPICH"
conflict mpi openmpi mpich mvapich mvapich2 impi

# The tree can be moved, so it is found from this file. The extra name makes Tcl follow a link to the file.
set prefix [file dirname [file normalize $ModulesCurrentModulefile/_]]
set prefix [file dirname [file dirname [file dirname [file dirname $prefix]]]]

setenv MPI_HOME $prefix
prepend-path PATH $prefix/bin
prepend-path PKG_CONFIG_PATH $prefix/lib/pkgconfig
