! The module mpi, sharing handles, statuses and attributes with C.
!
! ranks: 1 3
! variants: standard mpich openmpi
! with: fixtures/beside_fortran.c
! cflags: -w
program mixed_with_c
  use mpi
  implicit none
  integer, parameter :: wide = MPI_ADDRESS_KIND
  integer(wide), parameter :: large = 2_wide**40 + 1
  integer :: e, deleted
  common /counts/ deleted

  deleted = 0
  call MPI_Init(e)
  call handles
  call attributes
  call neighbours
  call window
  call representation
  call MPI_Finalize(e)

contains

  subroutine handles
    integer :: comm, request, status(MPI_STATUS_SIZE), count, size
    integer, volatile :: got
    call MPI_Comm_dup(MPI_COMM_SELF, comm, e)
    call MPI_Irecv(got, 1, MPI_INTEGER, 0, MPI_ANY_TAG, comm, request, e)
    call c_send_and_wait(comm, MPI_INTEGER, request, status, MPI_STATUS_IGNORE)
    call MPI_Get_count(status, MPI_INTEGER, count, e)
    call expect(got == 42 .and. count == 1 .and. status(MPI_TAG) == 7, 'a request that C completed')
    call expect(request == MPI_REQUEST_NULL .and. comm == MPI_COMM_NULL, 'handles that C freed')
    call MPI_Sizeof([1d0, 2d0], size, e)
    call expect(size == 8, 'the size of an array''s element')
    call MPI_Sizeof((1.0, 2.0), size, e)
    call expect(size == 8, 'the size of a complex number')
  end subroutine

  subroutine attributes
    external add_state, count_deletion
    integer :: key, c_key, copy
    integer(wide) :: got, address
    logical :: found
    call MPI_Comm_create_keyval(add_state, count_deletion, key, 10_wide, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, large, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call c_expect_attribute(copy, key, large + 10)
    call MPI_Comm_free(copy, e)
    call expect(deleted == 1, 'the delete callback')

    call c_set_attribute(MPI_COMM_WORLD, c_key, address)
    call MPI_Comm_get_attr(MPI_COMM_WORLD, c_key, got, found, e)
    call expect(found .and. got == address, 'an address that C set')
    call MPI_Comm_set_attr(MPI_COMM_WORLD, c_key, large, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Comm_delete_attr(MPI_COMM_WORLD, c_key, e)
    call MPI_Comm_get_attr(copy, c_key, got, found, e)
    call expect(found .and. got == large, 'an integer that C copied')
    call MPI_Comm_free(copy, e)
  end subroutine

  subroutine neighbours
    integer :: n, rank, ring, got(2)
    logical :: periodic(1)
    call MPI_Comm_size(MPI_COMM_WORLD, n, e)
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [n], [.true.], .false., ring, e)
    call MPI_Cart_get(ring, 1, got(1:1), periodic, got(2:2), e)
    call expect(periodic(1) .eqv. .true., 'an array of logicals')
    rank = got(2)
    call MPI_Neighbor_alltoallw([rank, rank], [1, 1], [0_wide, 4_wide], [MPI_INTEGER, MPI_INTEGER], &
                                got, [1, 1], [0_wide, 4_wide], [MPI_INTEGER, MPI_INTEGER], ring, e)
    call expect(all(got == modulo([rank - 1, rank + 1], n)), 'arrays of datatypes')
    call MPI_Comm_free(ring, e)
  end subroutine

  subroutine window
    integer :: win
    integer(wide) :: base, got
    logical :: found
    call MPI_Win_allocate(64_wide, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, e)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, got, found, e)
    call expect(got == base, 'MPI_WIN_BASE')
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, got, found, e)
    call expect(got == 64, 'MPI_WIN_SIZE')
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, got, found, e)
    call expect(got == 4, 'MPI_WIN_DISP_UNIT')
    call MPI_Win_free(win, e)
  end subroutine

  subroutine representation
    external negate, four_bytes, MPI_CONVERSION_FN_NULL ! MPICH's module lacks the last.
    integer :: file, rank, got(2)
    integer(MPI_OFFSET_KIND), parameter :: zero = 0
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
    call MPI_Register_datarep('negated ', MPI_CONVERSION_FN_NULL, negate, four_bytes, 4_wide, e)
    call MPI_File_open(MPI_COMM_SELF, 'file' // achar(48 + rank) // '  ', &
                       MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, e)
    call MPI_File_set_view(file, zero, MPI_INTEGER, MPI_INTEGER, 'negated', MPI_INFO_NULL, e)
    call MPI_File_write_at(file, zero, [3, 4], 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at(file, zero, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call expect(all(got == [-3, -4]), 'a data representation')
    call MPI_File_close(file, e)
    call expect(file == MPI_FILE_NULL, 'a closed file')
  end subroutine
end program

subroutine add_state(comm, key, state, old, new, keep, e)
  use mpi
  integer :: comm, key, e
  integer(MPI_ADDRESS_KIND) :: state, old, new
  logical :: keep
  call expect(comm == MPI_COMM_WORLD, 'the copy callback''s communicator')
  new = old + state
  keep = .true.
  e = MPI_SUCCESS
end subroutine

subroutine count_deletion(comm, key, value, state, e)
  integer :: comm, key, e, deleted
  integer(8) :: value, state
  common /counts/ deleted
  if (value == 2_8**40 + 1 + state) deleted = deleted + 1
  e = 0
end subroutine

subroutine negate(memory, datatype, count, file, position, state, e)
  integer :: datatype, count, memory(count), file(count), e
  integer(8) :: position, state
  file = -memory
  e = 0
end subroutine

subroutine four_bytes(datatype, extent, state, e)
  use mpi
  integer :: datatype, e
  integer(MPI_ADDRESS_KIND) :: extent, state
  extent = state
  e = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
end subroutine

include 'expect.h'
