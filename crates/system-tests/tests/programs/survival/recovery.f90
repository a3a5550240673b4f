! The calls of recovery through mpi_f08.
!
! ranks: 3
! options: --with-ft ulfm
! variants: standard
program recovery
    use mpi_f08
    implicit none
    type(MPI_Comm) :: living
    type(MPI_Request) :: request
    integer :: rank, ranks, code, class
    integer, asynchronous :: flag
    integer(MPI_ADDRESS_KIND) :: is_on
    logical :: is_set

    call MPI_Init()
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, is_on, is_set)
    call require(is_set .and. is_on == 1, 2)
    if (rank == 2) call MPI_Abort(MPI_COMM_SELF, 9)
    call MPI_Barrier(MPI_COMM_WORLD, code)
    call MPI_Error_class(code, class)
    call require(class == MPIX_ERR_PROC_FAILED .or. class == MPIX_ERR_REVOKED, 3)
    call MPIX_Comm_revoke(MPI_COMM_WORLD)
    call MPIX_Comm_shrink(MPI_COMM_WORLD, living)
    call MPI_Comm_size(living, ranks)
    flag = 5 + rank
    call MPIX_Comm_iagree(living, flag, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call require(ranks == 2 .and. flag == 4, 4)
    call MPI_Finalize()
contains
    subroutine require(holds, status)
        logical, intent(in) :: holds
        integer, intent(in) :: status
        if (.not. holds) call MPI_Abort(MPI_COMM_WORLD, status)
    end subroutine
end program
