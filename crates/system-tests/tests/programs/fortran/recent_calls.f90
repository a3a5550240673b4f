! What MPI-4 and MPI-5 brought to mpi_f08, its profiling names, and its meeting with the module mpi.
!
! ranks: 2
! variants: standard
! cflags: -O2 -w
program recent_calls
  use mpi_f08
  use, intrinsic :: iso_c_binding
  implicit none
  integer, parameter :: large = MPI_COUNT_KIND
  integer :: rank, profiled
  common /profile/ profiled
  type(MPI_Request) :: request
  procedure(MPI_User_function_c) :: add

  call session
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  profiled = 0
  call MPI_Barrier(MPI_COMM_WORLD)
  call expect(profiled == 1, 'the profiling name')
  call MPI_Ibcast(profiled, 1, MPI_INTEGER, 0, MPI_COMM_SELF, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call expect(profiled == 2, 'the profiling name of a call with a buffer')
  call large_counts
  call sized_strings
  call automatic_buffer
  call kinds
  call partitioned(rank)
  call MPI_Finalize()

contains

  subroutine session
    type(MPI_Session) :: handle
    type(MPI_Group) :: group
    type(MPI_Comm) :: comm
    character(len=MPI_MAX_PSET_NAME_LEN) :: name
    integer :: length
    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, handle)
    length = len(name)
    call MPI_Session_get_nth_pset(handle, MPI_INFO_NULL, 0, length, name)
    call expect(name == 'mpi://WORLD' .and. length == 11, name)
    call MPI_Group_from_session_pset(handle, name, group)
    call MPI_Comm_create_from_group(group, 'tag', MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comm)
    call expect(comm /= MPI_COMM_NULL, 'a communicator')
    call MPI_Comm_free(comm)
    call MPI_Group_free(group)
    call MPI_Session_finalize(handle)
    call expect(handle == MPI_SESSION_NULL, 'a finished session')
  end subroutine

  subroutine large_counts
    type(MPI_Datatype) :: huge_type, types(1)
    type(MPI_Op) :: op
    integer(large) :: size, counts(1)
    integer(MPI_ADDRESS_KIND) :: addresses(1)
    integer :: integers(1), total(2)
    call MPI_Type_contiguous(2_large**33, MPI_REAL, huge_type)
    call MPI_Type_size(huge_type, size)
    call expect(size == 2_large**35, 'a large size')
    call MPI_Type_get_contents(huge_type, 0_large, 0_large, 1_large, 1_large, integers, addresses, counts, types)
    call expect(counts(1) == 2_large**33 .and. types(1) == MPI_REAL, 'large contents')
    call MPI_Type_free(huge_type)

    call MPI_Op_create_c(add, .true., op)
    call MPI_Allreduce([1, rank], total, 2_large, MPI_INTEGER, op, MPI_COMM_WORLD)
    call expect(all(total == [2, 1]), 'a reduction with a large count')
    call MPI_Op_free(op)
  end subroutine

  subroutine sized_strings
    type(MPI_Info) :: info
    character(len=6) :: value
    integer :: length
    logical :: found
    call MPI_Info_create(info)
    call MPI_Info_set(info, 'key', 'abcde')
    value = 'xxxxxx'
    length = 0
    call MPI_Info_get_string(info, 'key', length, value, found)
    call expect(found .and. length == 5 .and. value == 'xxxxxx', 'asking for the length')
    length = 3
    call MPI_Info_get_string(info, 'key', length, value, found)
    call expect(length == 5 .and. value == 'abc', 'a string that is cut')
    call MPI_Info_free(info)
  end subroutine

  subroutine automatic_buffer
    integer, target :: room(1000)
    integer :: size, got
    type(c_ptr) :: address
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
    call MPI_Bsend(5, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Recv(got, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    call MPI_Buffer_detach(address, size)
    call expect(got == 5, 'MPI_BUFFER_AUTOMATIC')
    call MPI_Buffer_attach(room, 4000)
    call MPI_Buffer_detach(address, size)
    call expect(c_associated(address, c_loc(room)) .and. size == 4000, 'a detached buffer')
  end subroutine

  subroutine kinds
    real(selected_real_kind(30)) :: total
    type(MPI_Datatype) :: datatype
    integer :: size
    call MPI_Type_create_f90_real(30, MPI_UNDEFINED, datatype)
    total = 1 + rank * epsilon(total) * 2
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, datatype, MPI_SUM, MPI_COMM_WORLD)
    call expect(total == 2 + epsilon(total) * 2, 'a sum in quadruple precision')
    call MPI_Sizeof(total, size)
    call expect(size == 16, 'MPI_Sizeof')
  end subroutine
end program

subroutine partitioned(rank)
  use mpi
  implicit none
  integer :: rank, request, e, status(MPI_STATUS_SIZE)
  integer, volatile :: data(4)
  type(MPI_Status) :: converted
  data = rank
  if (rank == 1) then
    call MPI_Psend_init(data, 2, 2_MPI_COUNT_KIND, MPI_INTEGER, 0, 3, MPI_COMM_WORLD, MPI_INFO_NULL, request, e)
  else
    call MPI_Precv_init(data, 1, 4_MPI_COUNT_KIND, MPI_INTEGER, 1, 3, MPI_COMM_WORLD, MPI_INFO_NULL, request, e)
  end if
  call MPI_Start(request, e)
  if (rank == 1) call MPI_Pready_range(0, 1, request, e)
  call MPI_Wait(request, status, e)
  call MPI_Request_free(request, e)
  call MPI_Status_f2f08(status, converted, e)
  call expect(all(data == 1) .and. (rank == 1 .or. converted%MPI_TAG == 3), 'a partitioned message')
end subroutine

subroutine add(in, inout, count, datatype)
  use mpi_f08
  use, intrinsic :: iso_c_binding
  type(c_ptr), value :: in, inout
  integer(MPI_COUNT_KIND) :: count
  type(MPI_Datatype) :: datatype
  integer, pointer :: left(:), right(:)
  call c_f_pointer(in, left, [count])
  call c_f_pointer(inout, right, [count])
  if (datatype == MPI_INTEGER) right = right + left
end subroutine

subroutine MPI_Barrier_f08(comm, ierror)
  use mpi_f08, only: MPI_Comm, PMPI_Barrier
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: ierror
  integer :: profiled
  common /profile/ profiled
  profiled = profiled + 1
  call PMPI_Barrier(comm, ierror)
end subroutine

subroutine MPI_Ibcast_f08ts(buffer, count, datatype, root, comm, request, ierror)
  use mpi_f08, replaced => MPI_Ibcast_f08ts
  type(*), asynchronous :: buffer(..)
  integer, intent(in) :: count, root
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  type(MPI_Request), intent(out) :: request
  integer, optional, intent(out) :: ierror
  integer :: profiled
  common /profile/ profiled
  profiled = profiled + 1
  call PMPI_Ibcast(buffer, count, datatype, root, comm, request, ierror)
end subroutine

include 'expect.h'
