EXTENSION = hwc
MODULE_big = hwc
DATA = hwc--1.0.sql
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
EXTRA_CLEAN = $(OBJS:.o=.d)

PG_CPPFLAGS = -Isrc
# Fused multiply-add would change the last digits of float results.
PG_CFLAGS = -std=gnu11 -ffp-contract=off -ftree-vectorize -MMD -MP

# The JIT never inlines hwc's functions, so bitcode would only add a need for clang.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

-include $(OBJS:.o=.d)
