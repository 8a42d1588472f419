# make, make install, make installcheck   the usual PGXS targets, for $(PG_CONFIG)
# make demo, make test, make bench        on a throw-away server; they install missing packages
# make test-rdma, make fuzz               hwc_fdw over RDMA; its readers under libFuzzer
# make test-namespaces                    hwc_fdw across network namespaces, with delay
# make test-numa                          memory placement, in a guest with two nodes
# make test-sanitizers, make test-cpus    under ASan and UBSan; on emulated processors
# make test-libraries                     without the optional libraries
# make test-neighbours                    beside pgvector, PostGIS, pgaudit, PgBouncer and others
# make test-load                          every fault, peak memory, very large inputs; slow
# make test-mutants                       the cache's tests fail without each of its checks; slow
# make dist, make deb, make test-packages a tarball; a Debian package; installing from them
# make lint, make format                  check the sources; rewrite them

# These run scripts, and must work before PostgreSQL and its PGXS are installed.
SCRIPT_GOALS = demo test test-rdma test-namespaces test-numa fuzz bench lint format
SCRIPT_GOALS += test-sanitizers test-cpus test-libraries test-packages test-load test-mutants
SCRIPT_GOALS += test-neighbours dist deb

ifneq ($(filter-out $(SCRIPT_GOALS),$(or $(MAKECMDGOALS),all)),)

SOURCE_DIR := $(dir $(firstword $(MAKEFILE_LIST)))

EXTENSION = hwc
MODULE_big = hwc
DATA = $(notdir $(wildcard $(SOURCE_DIR)hwc--*.sql))
SOURCES = $(sort $(wildcard $(addprefix $(SOURCE_DIR)src/,*.c */*.c */*/*.c)))
OBJS = $(patsubst $(SOURCE_DIR)%.c,%.o,$(SOURCES))
test_files = $(wildcard $(addprefix $(SOURCE_DIR)test/,$1 */$1 */*/$1))
REGRESS = $(sort $(basename $(notdir $(call test_files,sql/*.sql))))
REGRESS_PREP = regress-inputs
REGRESS_OPTS = --inputdir=results/inputs --encoding=UTF8 --no-locale
EXTRA_CLEAN = $(OBJS:.o=.d) .build-flags

PG_CPPFLAGS = -I$(SOURCE_DIR)src
# Fused multiply-add would change the last digits of float results.
PG_CFLAGS = -std=gnu11 -ffp-contract=off -ftree-vectorize -MMD -MP

PG_CONFIG ?= pg_config

# The optional libraries are not linked: see src/remote/transport/library.h.
PG_CPPFLAGS += -I$(libpq_srcdir)

# Each is built in where its headers are found.  WITH_RDMA=yes or no, and so on, decides instead.
have_headers = $(shell $(CC) -E $(addprefix -include ,$1) $2 -x c /dev/null >/dev/null 2>&1 && echo yes)
WITH_LIBPQ ?= $(call have_headers,libpq-fe.h,-I"`$(PG_CONFIG) --includedir`")
WITH_RDMA ?= $(call have_headers,infiniband/verbs.h rdma/rdma_cma.h)
WITH_NUMA ?= $(call have_headers,numaif.h)
WITH_PFM ?= $(call have_headers,perfmon/pfmlib_perf_event.h)
FEATURES := $(foreach name,LIBPQ RDMA NUMA PFM,$(if $(filter yes,$(WITH_$(name))),$(name)))
PG_CPPFLAGS += $(addprefix -DHWC_WITH_,$(FEATURES))

# The JIT never inlines hwc's functions, so bitcode would only add a need for clang.
override with_llvm = no

PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs))
ifeq ($(PGXS),)
$(error $(PG_CONFIG) found no server headers: run scripts/install-packages, or set PG_CONFIG)
endif
include $(PGXS)

ifeq ($(filter 15 16 17 18 19,$(MAJORVERSION)),)
$(error hwc needs PostgreSQL 15 to 19, but $(PG_CONFIG) belongs to $(VERSION))
endif

# A build in another directory must not pick up objects from the source tree.
VPATH =
vpath %.c $(SOURCE_DIR)
vpath %.control $(SOURCE_DIR)

# Objects made for another server, or with other flags, are out of date.
.build-flags: export BUILD_FLAGS = $(VERSION) $(COMPILE.c)
.build-flags: FORCE
	@mkdir -p $(sort $(dir $(OBJS)))
	@echo "$$BUILD_FLAGS" | cmp -s - $@ || echo "$$BUILD_FLAGS" >$@
$(OBJS): .build-flags

# The assembler includes the page, wherever the build runs.
src/perf/format/html.o: $(SOURCE_DIR)src/perf/format/page.html
src/perf/format/html.o: private override CPPFLAGS += \
	-DHWC_PAGE_FILE='"$(abspath $(SOURCE_DIR)src/perf/format/page.html)"'

# pg_regress reads one sql/ and one expected/, so those of all test folders are linked into one.
.PHONY: regress-inputs
regress-inputs:
	@rm -rf results/inputs
	@mkdir -p results/inputs/sql results/inputs/expected
	@ln -sr $(call test_files,sql/*.sql) results/inputs/sql
	@ln -sr $(call test_files,expected/*.out) results/inputs/expected
	@ln -sr $(call test_files,support) results/inputs

-include $(OBJS:.o=.d)

endif

.PHONY: $(SCRIPT_GOALS) FORCE

demo:
	@scripts/install-packages
	@scripts/demo

test:
	@scripts/install-packages --test
	@scripts/run-tests $(TESTS)

test-rdma test-namespaces test-neighbours:
	@scripts/$@ $(TESTS)

test-numa:
	@scripts/test-numa

test-sanitizers:
	@scripts/test-sanitizers $(TESTS)

test-cpus test-libraries test-packages test-load:
	@scripts/$@

test-mutants:
	@scripts/install-packages --test
	@scripts/with-server test/cache/mutants.py $(TESTS)

dist deb:
	@scripts/make-$@

fuzz:
	@scripts/fuzz

bench:
	@scripts/install-packages python3-psycopg python3-matplotlib python3-webencodings valgrind
	@scripts/with-server -c shared_buffers=1GB -c max_wal_size=4GB bench/hwc-bench run \
		--scale 0.02 --workers 0,2 --strategies --calibrate --predictions \
		--repetitions 3 --extra-repetitions 1 \
		--warehouses 2 --clients 1,2,4,8 --seconds 1 $(BENCH_OPTIONS)

lint:
	@scripts/lint

format:
	@scripts/lint --format
