! The callbacks of a generalized request get the value that extra_state had, whatever became of the variable.
!
! ranks: 1
! variants: standard
! cflags: -w
program request_state
  use mpi
  implicit none
  integer(MPI_ADDRESS_KIND), volatile :: state
  integer :: requests(3), status(MPI_STATUS_SIZE), i, e
  external query, release, cancel

  call MPI_Init(e)
  do i = 1, 3
    state = i
    call MPI_Grequest_start(query, release, cancel, state, requests(i), e)
  end do
  do i = 1, 3
    call MPI_Grequest_complete(requests(i), e)
    call MPI_Wait(requests(i), status, e)
    call expect(status(MPI_TAG) == i, 'the state of each request')
    call expect(state == merge(-3, 3, i == 3), 'only the last request changes the variable')
  end do
  call MPI_Finalize(e)
end

subroutine query(state, status, e)
  use mpi
  integer(MPI_ADDRESS_KIND) :: state
  integer :: status(MPI_STATUS_SIZE), e
  status(MPI_TAG) = int(state)
  e = MPI_SUCCESS
end

subroutine release(state, e)
  use mpi
  integer(MPI_ADDRESS_KIND) :: state
  integer :: e
  state = -state
  e = MPI_SUCCESS
end

subroutine cancel(state, is_complete, e)
  use mpi
  integer(MPI_ADDRESS_KIND) :: state
  logical :: is_complete
  integer :: e
  e = MPI_SUCCESS
end

include 'expect.h'
