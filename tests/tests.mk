# The test programs, and the targets that install what they lack: run, run-rdma, test and lint.

TEST_SOURCES := $(sort $(shell find tests -name 'test_*.c'))
HELPER_SOURCES = $(wildcard tests/programs/*.c)
TEST_SUITES = $(addprefix $(BUILD)/tests/,$(basename $(notdir $(TEST_SOURCES))))
TEST_HELPERS = $(addprefix $(BUILD)/tests/,$(basename $(notdir $(HELPER_SOURCES))))
TEST_SUPPORT = $(BUILD)/obj/test-support.a

$(TEST_SUPPORT): $(call objects,tests/support/*.c)
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

# What a folder's suites link beside the folder's own files.
EXTRA_OBJECTS_tests/tools/ = $(filter-out %/main.o %absent.o, \
	$(call objects,$(call sources_under,tools/common tools/kvbench tools/kvcli)))
EXTRA_OBJECTS_tests/longevity/ = $(call objects,tests/client/suite.c tests/client/workers.c)
EXTRA_OBJECTS_tests/outage/ = $(call objects,tests/client/suite.c tests/client/workers.c)
EXTRA_OBJECTS_tests/stack/ = $(call objects,tests/sim/device.c tests/sim/verdict.c)
EXTRA_OBJECTS_tests/groups/ = $(call objects,tests/sim/device.c tests/sim/verdict.c tests/stack/oracle.c)
EXTRA_OBJECTS_tests/steps/ = $(call objects,tests/unit/rig.c)
EXTRA_OBJECTS_tests/flushes/ = $(call objects,tests/unit/rig.c)
EXTRA_OBJECTS_tests/access/ = $(call objects,tests/unit/rig.c)
EXTRA_OBJECTS_tests/pool/ = $(call objects,tests/unit/rig.c)

define suite_objects
$(BUILD)/tests/$(basename $(notdir $(1))): $(call objects,$(1)) \
	$(call objects,$(filter-out $(TEST_SOURCES),$(call sources_under,$(dir $(1))))) \
	$(EXTRA_OBJECTS_$(dir $(1)))
endef
$(foreach source,$(TEST_SOURCES),$(eval $(call suite_objects,$(source))))

$(BUILD)/tests/test_tls_peer: private LIBS += -lssl -lcrypto

$(TEST_HELPERS): $(BUILD)/tests/%: $(BUILD)/obj/tests/programs/%.o
$(BUILD)/tests/group_history: $(call objects,$(addprefix tests/linear/,checker.c operation.c recorder.c))

# A suite stands in for each function that it defines a __wrap_ of.
WRAPS = $$(nm $(filter %.o,$^) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')

$(TEST_SUITES) $(TEST_HELPERS): $(TEST_SUPPORT) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $(WRAPS) $(filter %.o,$^) $(TEST_SUPPORT) $(INTERNAL) $(LIBS) -lcmocka -lhiredis -ljansson -lm -o $@

.PHONY: test-programs run run-rdma run-group test test-debian12 test-debian13 lint mutants
test-programs: $(TEST_SUITES) $(TEST_HELPERS)

# The build is a second make, so that it starts only once the compiler and libraries are there.
INSTALL_PACKAGES = tools/scripts/install-packages.sh
SUBMAKE_FLAGS = --no-print-directory --silent $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
WITH_BUILD = BUILD='$(abspath $(BUILD))'

run:
	@$(INSTALL_PACKAGES) build
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@$(WITH_BUILD) tools/scripts/demo.sh

run-rdma:
	@$(INSTALL_PACKAGES) build rdma
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@$(WITH_BUILD) tools/scripts/demo-rdma.sh

run-group:
	@$(INSTALL_PACKAGES) build group
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@$(WITH_BUILD) tools/scripts/demo-group.sh

test:
	@$(INSTALL_PACKAGES) build test rdma
	@$(MAKE) $(SUBMAKE_FLAGS) all test-programs
	@$(WITH_BUILD) tests/run.sh '$(ONLY)'

test-debian12 test-debian13: test-debian%:
	@$(WITH_BUILD) tools/scripts/in-debian.sh $* make run
	@$(WITH_BUILD) tools/scripts/in-debian.sh $* make test
	@$(WITH_BUILD) tools/scripts/in-debian.sh $* tests/install/into-the-system.sh

mutants:
	@$(INSTALL_PACKAGES) build test
	@tests/flushes/mutate.sh
	@tests/stack/mutate.sh
	@tests/groups/mutate.sh

lint:
	@$(INSTALL_PACKAGES) build test bench lint
	@$(MAKE) -s -j$$(nproc) $(INTERNAL)
	@CC='$(CC)' PREPROCESS='$(PREPROCESS)' WARNINGS='$(WARNINGS)' OBJECTS='$(LIBRARY_OBJECTS)' \
		tools/scripts/lint.sh

include tests/checks.mk
