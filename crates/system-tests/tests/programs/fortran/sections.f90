! Array sections with gaps in the calls of mpi_f08, optimised as far as gfortran goes.
!
! ranks: 1 3
! variants: standard tcp tiny
! cflags: -O3 -w -ffpe-trap=invalid,zero,overflow
program sections
  use mpi_f08
  implicit none
  integer :: i, n, rank, left, right

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, n)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  left = modulo(rank - 1, n)
  right = modulo(rank + 1, n)
  call scalar
  call faces_of_a_cube
  call items_over_gaps
  call halves_of_a_number
  call components
  call collectives
  call persistent
  call cancelled
  call window
  call file
  call MPI_Finalize()

contains

  subroutine scalar
    integer, asynchronous :: got
    type(MPI_Request) :: request
    call MPI_Irecv(got, 1, MPI_INTEGER, left, 0, MPI_COMM_WORLD, request)
    call MPI_Ssend(rank + 100, 1, MPI_INTEGER, right, 0, MPI_COMM_WORLD)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call expect(got == left + 100, 'a scalar')
  end subroutine

  ! Every count up to the whole, so that the data ends at each place within the loops.
  subroutine faces_of_a_cube
    integer, asynchronous :: from(5, 4, 3), to(6, 5, 4)
    integer :: count, wanted(6, 5, 4), flat(24), got
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    from = reshape([(i, i = 1, 60)], shape(from))
    do count = 0, 24
      to = 0
      call MPI_Irecv(to(2:3, 1:5:2, :), count, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Isend(from(5:1:-2, :, 1:3:2), count, MPI_INTEGER, right, 0, MPI_COMM_WORLD, requests(2))
      call MPI_Waitall(2, requests, statuses)
      flat = reshape(from(5:1:-2, :, 1:3:2), [24])
      flat(count + 1:) = 0
      wanted = 0
      wanted(2:3, 1:5:2, :) = reshape(flat, [2, 3, 4])
      call MPI_Get_count(statuses(1), MPI_INTEGER, got)
      call expect(all(to == wanted) .and. got == count, 'part of a section')
    end do
  end subroutine

  subroutine items_over_gaps
    integer, asynchronous :: to(12)
    type(MPI_Datatype) :: every_other
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    call MPI_Type_vector(3, 1, 2, MPI_INTEGER, every_other)
    call MPI_Type_commit(every_other)
    to = 0
    call MPI_Irecv(to(1::2), 1, every_other, left, 6, MPI_COMM_WORLD, request)
    to(11) = -1
    call MPI_Send([7, 8, 9], 3, MPI_INTEGER, right, 6, MPI_COMM_WORLD)
    call MPI_Wait(request, status)
    call expect(all(to == [7, 0, 0, 0, 8, 0, 0, 0, 9, 0, -1, 0]), 'a vector within a section')
    call expect(status%MPI_SOURCE == left .and. status%MPI_TAG == 6, 'its status')
    call MPI_Type_free(every_other)
  end subroutine

  ! The pending receive works on a copy, and covers only the low half of the number.
  subroutine halves_of_a_number
    integer, asynchronous :: to(4)
    type(MPI_Datatype) :: low_halves
    type(MPI_Request) :: request
    call MPI_Type_vector(2, 2, 4, MPI_BYTE, low_halves)
    call MPI_Type_commit(low_halves)
    to = 0
    call MPI_Irecv(to(1::2), 1, low_halves, 0, 7, MPI_COMM_SELF, request)
    to(3) = 65536
    call MPI_Send([integer(2) :: 5, 6], 4, MPI_BYTE, 0, 7, MPI_COMM_SELF)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call expect(all(to == [5, 0, 65536 + 6, 0]), 'bytes within a number')
    call MPI_Type_free(low_halves)
  end subroutine

  subroutine components
    type particle
      double precision :: mass
      integer :: id
    end type
    type twelve_bytes
      complex :: z = 0
      integer :: other = 0
    end type
    type(twelve_bytes), asynchronous :: odd(2, 3)
    type(particle), asynchronous, target :: particles(3)
    integer, pointer, asynchronous :: ids(:)
    character(len=2), asynchronous :: words(4)
    type(MPI_Request) :: requests(2)
    particles = particle(1.5d0, 0)
    ids => particles%id
    words = '--'
    call MPI_Irecv(ids, 3, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Irecv(words(1::2), 4, MPI_CHARACTER, left, 1, MPI_COMM_WORLD, requests(2))
    call MPI_Send([4, 5, 6], 3, MPI_INTEGER, right, 0, MPI_COMM_WORLD)
    call MPI_Send('abcd', 4, MPI_CHARACTER, right, 1, MPI_COMM_WORLD)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call expect(all(particles%id == [4, 5, 6]) .and. all(particles%mass == 1.5d0), 'a component')
    call MPI_Irecv(particles%mass, 3, MPI_DOUBLE_PRECISION, left, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Irecv(odd(:, 2:)%z, 4, MPI_COMPLEX, left, 1, MPI_COMM_WORLD, requests(2))
    call MPI_Send([4d0, 5d0, 6d0], 3, MPI_DOUBLE_PRECISION, right, 0, MPI_COMM_WORLD)
    call MPI_Send([(cmplx(i, -i), i = 1, 4)], 4, MPI_COMPLEX, right, 1, MPI_COMM_WORLD)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call expect(all(particles%id == particles%mass), 'a component that is named in the call')
    call expect(all(aimag(odd%z) == reshape([0, 0, -1, -2, -3, -4], [2, 3])), 'a stride of 1.5 elements')
    call expect(all(words == ['ab', '--', 'cd', '--']), 'strings')
  end subroutine

  subroutine collectives
    integer, asynchronous :: table(3, 4), ranks(2, n)
    type(MPI_Request) :: requests(2)
    logical :: done
    table = 1
    call MPI_Allreduce(MPI_IN_PLACE, table(2, :), 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    ranks = -1
    call MPI_Iallreduce(table(2, :), table(3, :), 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
    call MPI_Iallgather(rank, 1, MPI_INTEGER, ranks(2, :), 1, MPI_INTEGER, MPI_COMM_WORLD, requests(2))
    done = .false.
    do while (.not. done)
      call MPI_Testall(2, requests, done, MPI_STATUSES_IGNORE)
    end do
    call expect(all(table == spread([1, n, n * n], 2, 4)), 'reductions')
    call expect(all(ranks(1, :) == -1) .and. all(ranks(2, :) == [(i, i = 0, n - 1)]), 'a gather')
  end subroutine

  subroutine persistent
    integer, asynchronous :: table(2, 3)
    integer :: round
    type(MPI_Request) :: request
    call MPI_Allreduce_init(table(1, :), table(2, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    do round = 1, 3
      table(1, :) = round
      table(2, :) = 0
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      call expect(all(table(2, :) == round * n), 'each round of a persistent reduction')
    end do
    call MPI_Request_free(request)
  end subroutine

  subroutine cancelled
    integer, asynchronous :: to(4)
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    logical :: was_cancelled
    to = 3
    call MPI_Irecv(to(1::2), 1, MPI_2INTEGER, left, 99, MPI_COMM_WORLD, request)
    call MPI_Cancel(request)
    call MPI_Wait(request, status)
    call MPI_Test_cancelled(status, was_cancelled)
    call expect(was_cancelled .and. all(to == 3), 'a cancelled receive')
  end subroutine

  subroutine window
    integer, asynchronous :: memory(3), table(2, 3)
    integer :: e, length
    integer(MPI_ADDRESS_KIND), parameter :: zero = 0
    character(len=MPI_MAX_ERROR_STRING) :: text
    type(MPI_Win) :: win
    memory = 10
    table = reshape([(i, i = 1, 6)], shape(table))
    call MPI_Win_create(memory, 12_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(table(1, :), 3, MPI_INTEGER, right, zero, 3, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(table(2, :), 3, MPI_INTEGER, right, zero, 3, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    call expect(all(table(2, :) == [11, 13, 15]), 'one-sided calls')

    call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
    call MPI_Put(table(1, :), 1, MPI_2INTEGER, right, zero, 1, MPI_2INTEGER, win, e)
    call MPI_Error_string(e, text, length)
    call expect(e == MPI_ERR_BUFFER .and. index(text, 'MPI_Put: the buffer is an array section') > 0, text)
    call MPI_Put(table(1, :2), 3, MPI_INTEGER, right, zero, 3, MPI_INTEGER, win, e)
    call expect(e == MPI_ERR_BUFFER, 'a count beyond the section')
    call MPI_Win_free(win)
  end subroutine

  subroutine file
    integer, asynchronous :: table(2, 4)
    integer(MPI_OFFSET_KIND), parameter :: zero = 0
    type(MPI_File) :: handle
    type(MPI_Request) :: request
    table = reshape([(i, i = 1, 8)], shape(table))
    call MPI_File_open(MPI_COMM_SELF, 'file' // achar(48 + rank), &
                       MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, handle)
    call MPI_File_write_at_all_begin(handle, zero, table(1, :), 4, MPI_INTEGER)
    call MPI_File_write_at_all_end(handle, table(1, :), MPI_STATUS_IGNORE)
    call MPI_File_iread_at(handle, zero, table(2, :), 2, MPI_2INTEGER, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call expect(all(table(2, :) == [1, 3, 5, 7]), 'file access')
    call MPI_File_close(handle)

    call MPI_Irecv(table(1, 3:4), 2, MPI_INTEGER, 0, 1, MPI_COMM_SELF, request)
    call MPI_Sendrecv([27, 28], 2, MPI_INTEGER, 0, 1, table(1, :), 2, MPI_INTEGER, MPI_PROC_NULL, 2, &
                      MPI_COMM_SELF, MPI_STATUS_IGNORE)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call expect(all(table(1, :) == [1, 3, 27, 28]), 'a blocking call spares the rest of its section')
  end subroutine
end program

include 'expect.h'
