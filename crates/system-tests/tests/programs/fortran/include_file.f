! mpif.h in fixed form: sentinels, strings, indices, callbacks and the
! calls that MPI-3.0 removed.
!
! ranks: 1 3
! variants: standard mpich openmpi
! cflags: -fallow-argument-mismatch -w
      program includefile
      implicit none
      include 'mpif.h'
      integer e, provided, major, minor
      double precision start
      call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
      call expect(provided .ge. MPI_THREAD_FUNNELED, 'thread level')
      call MPI_Get_version(major, minor, e)
      call expect(major .eq. MPI_VERSION, 'the version')
      call expect(minor .eq. MPI_SUBVERSION, 'the subversion')
      start = MPI_Wtime()
      call sentinels
      call strings
      call indices
      call callbacks
      call removed
      call expect(PMPI_Wtime() .gt. start, 'time passes')
      call MPI_Finalize(e)
      end

      subroutine sentinels
      implicit none
      include 'mpif.h'
      integer e, n, rank, total, placed, got, graph, in, out
      integer, volatile :: far
      integer(kind=MPI_ADDRESS_KIND) address
      logical weighted
      call MPI_Comm_size(MPI_COMM_WORLD, n, e)
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
      total = 2
      call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &                   MPI_COMM_WORLD, e)
      call expect(total .eq. 2 * n, 'MPI_IN_PLACE')

      far = 77
      call MPI_Get_address(far, address, e)
      call MPI_Type_create_hindexed(1, 1, address, MPI_INTEGER, placed,
     &                              e)
      call MPI_Type_commit(placed, e)
      call MPI_Sendrecv(MPI_BOTTOM, 1, placed, 0, 5, got, 1,
     &                  MPI_INTEGER, 0, 5, MPI_COMM_SELF,
     &                  MPI_STATUS_IGNORE, e)
      call expect(got .eq. 77, 'MPI_BOTTOM')
      call expect(all(MPI_STATUS_IGNORE .eq. 0), 'MPI_STATUS_IGNORE')
      call MPI_Type_free(placed, e)
      call expect(placed .eq. MPI_DATATYPE_NULL, 'a freed handle')

      call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, rank,
     &     MPI_UNWEIGHTED, 1, rank, MPI_UNWEIGHTED, MPI_INFO_NULL,
     &     .false., graph, e)
      call MPI_Dist_graph_neighbors_count(graph, in, out, weighted, e)
      call expect(.not. weighted, 'MPI_UNWEIGHTED')
      call MPI_Comm_free(graph, e)
      end

      subroutine strings
      implicit none
      include 'mpif.h'
      integer e, info, length
      logical found
      character(len=MPI_MAX_OBJECT_NAME) name
      character(len=8) value
      character(len=3) short(2)
      call MPI_Comm_set_name(MPI_COMM_SELF, ' alone   ', e)
      name = repeat('x', len(name))
      call MPI_Comm_get_name(MPI_COMM_SELF, name, length, e)
      call expect(name .eq. ' alone' .and. length .eq. 6, 'a name')
      short = 'xxx'
      call MPI_Comm_get_name(MPI_COMM_SELF, short(1), length, e)
      call expect(all(short .eq. [' al', 'xxx']), 'a short variable')

      call MPI_Info_create(info, e)
      call MPI_Info_set(info, ' key ', '  a b  ', e)
      call MPI_Info_get(info, 'key', 8, value, found, e)
      call expect(found .and. value .eq. 'a b', 'an info value')
      call MPI_Info_get(info, 'other', 8, value, found, e)
      call expect(.not. found .and. value .eq. 'a b', 'a missing key')
      call MPI_Info_free(info, e)
      end

      subroutine indices
      implicit none
      include 'mpif.h'
      integer e, i, got, done, requests(200), which(200)
      integer status(MPI_STATUS_SIZE)
      requests = MPI_REQUEST_NULL
      call MPI_Waitany(200, requests, i, status, e)
      call expect(i .eq. MPI_UNDEFINED, 'no index')
      call MPI_Irecv(got, 1, MPI_INTEGER, 0, 9, MPI_COMM_SELF,
     &               requests(200), e)
      call MPI_Send(4, 1, MPI_INTEGER, 0, 9, MPI_COMM_SELF, e)
      call MPI_Waitany(200, requests, i, status, e)
      call expect(i .eq. 200 .and. status(MPI_TAG) .eq. 9, 'an index')
      call MPI_Irecv(got, 1, MPI_INTEGER, MPI_PROC_NULL, 9,
     &               MPI_COMM_SELF, requests(1), e)
      call MPI_Waitsome(200, requests, done, which, MPI_STATUSES_IGNORE,
     &                  e)
      call expect(done .eq. 1 .and. which(1) .eq. 1, 'indices')
      call expect(all(requests .eq. MPI_REQUEST_NULL), 'null requests')
      end

      subroutine callbacks
      implicit none
      include 'mpif.h'
      external add, note
      integer e, op, handler, total, failed, class
      common /noted/ failed, class
      call MPI_Op_create(add, .true., op, e)
      total = 4
      call MPI_Reduce_local(3, total, 1, MPI_INTEGER, op, e)
      call expect(total .eq. 7, 'a reduction')
      call MPI_Op_free(op, e)

      call MPI_Comm_create_errhandler(note, handler, e)
      call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, e)
      call MPI_Send(total, 1, MPI_INTEGER, 5, 0, MPI_COMM_SELF, e)
      call expect(failed .eq. MPI_COMM_SELF, 'the handler''s object')
      call expect(class .eq. MPI_ERR_RANK .and. e .ne. 0, 'its code')
      call MPI_Errhandler_free(handler, e)
      end

      subroutine add(in, inout, n, datatype)
      implicit none
      include 'mpif.h'
      integer n, in(n), inout(n), datatype
      call expect(datatype .eq. MPI_INTEGER, 'the reduction''s type')
      inout = inout + in
      end

      subroutine note(comm, code)
      integer comm, code, failed, class, e
      common /noted/ failed, class
      failed = comm
      call MPI_Error_class(code, class, e)
      end

      subroutine removed
      implicit none
      include 'mpif.h'
      integer e, pair(2), first, second, padded, extent, key, copy, got
      logical found
      call MPI_Address(pair(1), first, e)
      call MPI_Address(pair(2), second, e)
      call MPI_Type_struct(2, [1, 1], [second - first, 24],
     &                     [MPI_INTEGER, MPI_UB], padded, e)
      call MPI_Type_extent(padded, extent, e)
      call expect(extent .eq. 20, 'MPI_UB')
      call MPI_Type_free(padded, e)

      call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0, e)
      call MPI_Attr_put(MPI_COMM_SELF, key, -5, e)
      call MPI_Comm_dup(MPI_COMM_SELF, copy, e)
      call MPI_Attr_get(copy, key, got, found, e)
      call expect(found .and. got .eq. -5, 'an old attribute')
      call MPI_Comm_free(copy, e)
      call MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, got, found, e)
      call expect(found .and. got .eq. huge(got), 'MPI_TAG_UB')
      end

      include 'expect.h'
