# `make` builds; see README.md for run, run-rdma, test, lint and install.

BUILD ?= build
CFLAGS ?= -O2 -g

WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wsign-conversion -Wstrict-prototypes \
	-Wmissing-prototypes -Wold-style-definition -Wcast-qual -Wwrite-strings -Wformat=2 -Wundef -Wvla
PREPROCESS = -std=c11 -D_GNU_SOURCE -I. -Ikv/base -Iclient -Iserver $(CPPFLAGS)
COMPILE = $(CC) $(PREPROCESS) $(WARNINGS) -fPIC -fvisibility=hidden -pthread $(CFLAGS)
LINK = $(CC) -pthread $(CFLAGS) $(LDFLAGS) -Wl,--as-needed
LIBS = -lrpma -lpmemobj -lpmem -lxxhash -lsodium

VERSION := $(shell sed -n 's/^.define RPKV_VERSION "\(.*\)"$$/\1/p' kv/base/rpkv_base.h)
SONAME = librpkv.so.$(firstword $(subst ., ,$(VERSION)))
SHARED_FILE = librpkv.so.$(VERSION)
VERSION_SCRIPT = tools/packaging/librpkv.map

# The programs that are unpacked for the tests and the bench, not installed.
export PATH := $(PATH):$(shell tools/scripts/install-packages.sh --path)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
# At any depth, so that a file that moves is not dropped.
sources_under = $(sort $(shell find $(1) -name '*.c'))

# ofi:// needs only libfabric's headers here, since the library is loaded on demand.
OFI ?= $(shell $(CC) $(CPPFLAGS) -E -include rdma/fabric.h -x c /dev/null >/dev/null 2>&1 && echo yes)
OFI_ABSENT = transport/ofi/absent.c tools/kvcli/doctor/libfabric_absent.c
OFI_PRESENT = $(filter-out $(OFI_ABSENT),$(wildcard transport/ofi/*.c tools/kvcli/doctor/libfabric.c))
LEFT_OUT := $(call objects,$(if $(filter yes,$(OFI)),$(OFI_ABSENT),$(OFI_PRESENT)))

LIBRARY_OBJECTS = $(filter-out $(LEFT_OUT) $(BUILD)/obj/client/python/%,$(call objects,$(call sources_under,kv transport server client)))
# Every internal name, for the tools and tests. The installed libraries export only rpkv_*.
INTERNAL = $(BUILD)/obj/internal.a
PUBLIC_HEADERS = client/rpkv.h server/rpkv_server.h kv/base/rpkv_base.h
PROGRAMS = $(addprefix $(BUILD)/bin/,kvcli kvserver kvbench)

.PHONY: all clean
all: $(PROGRAMS) $(BUILD)/lib/librpkv.so $(BUILD)/lib/librpkv.a $(BUILD)/include/rpkv.h

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

# kv/format/checksum.c calls these only on a CPU that has their instructions.
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine 2>/dev/null)),)
$(BUILD)/obj/kv/format/checksum_avx2.o: COMPILE += -mavx2
$(BUILD)/obj/kv/format/checksum_avx512.o: COMPILE += -mavx512f
endif

$(INTERNAL): $(LIBRARY_OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/lib/$(SHARED_FILE): $(LIBRARY_OBJECTS) $(VERSION_SCRIPT)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(SONAME) -Wl,--version-script=$(VERSION_SCRIPT) \
		$(LIBRARY_OBJECTS) $(LIBS) -o $@

$(BUILD)/lib/librpkv.so: $(BUILD)/lib/$(SHARED_FILE)
	ln -sf $(SHARED_FILE) $(@D)/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/lib/librpkv.a: $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(LD) -r $^ -o $(BUILD)/obj/rpkv.o
	objcopy --localize-hidden $(BUILD)/obj/rpkv.o
	@rm -f $@
	$(AR) rcs $@ $(BUILD)/obj/rpkv.o

$(BUILD)/include/rpkv.h: $(PUBLIC_HEADERS)
	@mkdir -p $(@D)
	cp $^ $(@D)

TOOL_OBJECTS = $(call objects,tools/common/*.c)
$(BUILD)/bin/kvserver: $(call objects,tools/kvserver/*.c) $(TOOL_OBJECTS) $(INTERNAL)
$(BUILD)/bin/kvserver: private LIBS += -lmicrohttpd -lcurl
$(BUILD)/bin/kvcli: private LIBS += -lhiredis
$(BUILD)/bin/kvcli: $(filter-out $(LEFT_OUT),$(call objects,$(call sources_under,tools/kvcli))) $(TOOL_OBJECTS) $(INTERNAL)
KVBENCH_OBJECTS = $(call objects,$(call sources_under,tools/kvbench))
$(BUILD)/bin/kvbench: $(KVBENCH_OBJECTS) $(TOOL_OBJECTS) $(INTERNAL)
$(PROGRAMS):
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -ljansson -lm -o $@

clean:
	rm -rf $(BUILD)

-include tests/tests.mk
-include tools/bench/bench.mk
include tools/packaging/install.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
