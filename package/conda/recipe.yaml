# rattler-build build --recipe package/conda --output-dir target/conda
package:
  name: ferry-mpi
  version: 0.1.0

source:
  path: ../..

build:
  skip: not linux
  script:
    content:
      - FERRY_LINKER="$CC" FERRY_FC="$FC" make install PREFIX="$PREFIX"
      # mpi4py looks in the environment's `lib` first, and has no module for the standard ABI.
      - ln -s ferry/mpich/libmpi.so.12 "$PREFIX/lib/libmpi.so.12"
    env:
      PROFILE: ${{ env.get("PROFILE", default="release") }}

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - ${{ compiler("fortran") }}
    - ${{ compiler("rust") }}
    - make
  # Their packages have files of the same names.
  run_constraints:
    - mpich <0a0
    - openmpi <0a0

tests:
  - requirements:
      run:
        - ${{ compiler("c") }}
        - ${{ stdlib("c") }}
    files:
      source:
        - examples/hello.c
    script:
      - FERRY_CC="$CC" mpicc examples/hello.c -o hello
      - mpiexec --timeout 60 -n 2 ./hello | grep '1 of 2'

about:
  summary: An implementation of MPI-5.0 that also runs programs built with Open MPI or MPICH
  license: MIT OR Apache-2.0
  license_file:
    - LICENSE-APACHE
    - LICENSE-MIT
