! Each rank greets, and rank 0 adds up their numbers.
program hello
  use mpi_f08
  implicit none
  integer :: rank, ranks, total

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  print '(a, i0, a, i0)', 'Hello from rank ', rank, ' of ', ranks
  call MPI_Reduce(rank, total, 1, MPI_INTEGER, MPI_SUM, 0, MPI_COMM_WORLD)
  if (rank == 0) print '(a, i0)', 'The ranks add up to ', total
  call MPI_Finalize()
end program
