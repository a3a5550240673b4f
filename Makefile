# make demo                  build Ferry MPI and run a job on it
# make install PREFIX=DIR    install it (without PREFIX: under target/)
# make dist                  make a wheel, a tarball and a .deb in target/dist/ (ARCH=aarch64: for Arm)
# make portable-test         try those packages on glibc 2.17, and on Arm under emulation
# make test                  run every test
# make system-test T=NAME    run the system tests whose names contain NAME
# make lint                  check formatting, Clippy, ruff and mypy
# make docs                  regenerate docs/parameters.md and the tables of docs/migrating.md
# make bench                 compare speed with other MPI libraries on application patterns (ARGS="--suite tcp")
# make conformance           run MPICH's and mpi4py's test suites, and two Rust crates (ARGS="--help")
# make soak                  run 1,000 random jobs against a model (ARGS="--seed 7 --jobs 1")
# make gpu-check PREFIX=DIR  try an installed tree on this host's GPU; needs no Rust
#
# PROFILE=dev builds quickly and keeps Rust's run-time checks. It is the default for all but
# demo, install, dist, bench and soak.

PROFILE ?= $(if $(filter demo install dist bench soak,$(or $(MAKECMDGOALS),demo)),release,dev)
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
BUILT := $(TARGET)$(CARGO_BUILD_TARGET:%=/%)/$(PROFILE:dev=debug)
STAGE := $(BUILT)/install
PREFIX ?= $(STAGE)
ARCH := $(shell uname -m)
PORTABLE = $(TARGET)/portable/$(ARCH)

# Every command names the whole workspace: with -p, Cargo would choose other features and compile again.
CARGO_FLAGS := --workspace --profile $(PROFILE)
TEST_PACKAGES := g++ gfortran cmake pkg-config iproute2 nftables procps libopenmpi-dev libmpich-dev hpcc
TEST_PACKAGES += libibverbs-dev libfabric-dev libucx-dev libpsm2-dev libpsm-infinipath1-dev libpmix-dev
TEST_PACKAGES += python3-venv environment-modules man-db valgrind gdb
TEST_PACKAGES += libdb5.3 libhwloc15 libjemalloc2 libmunge2 libtirpc3
TEST_PACKAGES += meson libfftw3-dev libfftw3-mpi-dev libpnetcdf-dev libhdf5-mpich-dev eztrace
PYTHON_SOURCES = $(shell git ls-files '*.py'; git grep -l '^.!/usr/bin/env python3' -- ':!*.py')

.PHONY: gpu-check demo install dist portable portable-test soak stage build test system-test loom lint docs bench conformance toolchain test-packages
.NOTPARALLEL:

demo: stage
	"$(STAGE)/bin/mpicc" -O2 examples/heat.c -o "$(BUILT)/heat" -lm
	"$(STAGE)/bin/mpiexec" -n 4 "$(BUILT)/heat"

install: build
	"$(BUILT)/xtask" install --prefix "$(DESTDIR)$(PREFIX:~/%=$(HOME)/%)"
	@echo "Installed. To use it, put $(PREFIX)/bin on your PATH."

dist: portable
	@command -v python3 >/dev/null || scripts/need python3
	package/build --prefix "$(PORTABLE)/install" --output "$(TARGET)/dist"

portable: toolchain
	package/build-portable $(ARCH) $(PROFILE) "$(PORTABLE)"

portable-test: test-packages
	$(MAKE) portable ARCH=x86_64 PROFILE=$(PROFILE)
	testing/portable/old-linux "$(TARGET)/portable/x86_64"
	$(MAKE) portable ARCH=aarch64 PROFILE=$(PROFILE)
	testing/portable/arm "$(TARGET)/portable/aarch64"

stage: build
	"$(BUILT)/xtask" install --prefix "$(STAGE)"

build: toolchain
	cargo build $(CARGO_FLAGS)

# The system tests move gigabytes, so they get the optimised tree. The rest keep Rust's run-time checks.
test: test-packages loom
	$(MAKE) stage PROFILE=release
	FERRY_PREFIX="$(TARGET)/release/install" cargo test $(CARGO_FLAGS) --no-fail-fast

system-test: stage
	cargo test --profile $(PROFILE) -p ferry-system-tests -- $(T)

loom: toolchain
	RUSTFLAGS="--cfg loom" cargo test --target-dir "$(TARGET)/loom" -p ferry-transport -p ferry-lock --lib loom

lint: toolchain
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	tools=$$(scripts/python-tool ruff==0.17.8 mypy==2.5.0) && \
	"$$tools/bin/ruff" check $(PYTHON_SOURCES) && \
	"$$tools/bin/mypy" --strict --scripts-are-modules $(filter-out crates/system-tests/% examples/% package/spack_repo/%,$(PYTHON_SOURCES))

docs: toolchain
	for page in parameters migrating; do \
		cargo run --quiet -p xtask $$page > "$(TARGET)/$$page.md" && cp "$(TARGET)/$$page.md" docs/ || exit 1; \
	done

# Or `distance`, which sorts the samples by how far apart the cores were.
BENCH ?= compare
bench: stage
	bench/$(BENCH) --ours "$(STAGE)" $(ARGS)

conformance: test-packages stage
	testing/conformance/run --prefix "$(STAGE)" $(ARGS)
	$(if $(ARGS),,testing/conformance/rust/run "$(STAGE)")

soak: test-packages stage
	testing/soak/drive --prefix "$(STAGE)" $(ARGS)

gpu-check:
	testing/device/check --prefix "$(PREFIX:~/%=$(HOME)/%)" $(ARGS)

toolchain:
	@command -v cargo >/dev/null || { echo "Ferry MPI needs Rust 1.95 or later: see https://rustup.rs" >&2; exit 1; }
	@command -v cc >/dev/null || scripts/need gcc libc6-dev
	@mkdir -p "$(TARGET)"

test-packages:
	@scripts/need $(TEST_PACKAGES)
