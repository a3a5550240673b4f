"""Each rank greets, and rank 0 names the MPI library.

mpiexec -n 4 python hello.py
"""

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 0:
    print(MPI.Get_library_version())
print(f"Hello from rank {world.rank} of {world.size}")
