# `make sanitize`, `fuzz` and `soak`. Each sanitizer has a build of its own, under $(BUILD).

CLANG ?= clang
SANITIZED_CFLAGS = -O1 -g -fno-omit-frame-pointer
# With the fuzzers' coverage counters, so that one build serves both targets.
ASAN_BUILD = BUILD='$(BUILD)/asan' CC='$(CLANG)' \
	CFLAGS='$(SANITIZED_CFLAGS) -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'
TSAN_BUILD = BUILD='$(BUILD)/tsan' CC='$(CLANG)' CFLAGS='$(SANITIZED_CFLAGS) -fsanitize=thread'

FUZZ_SOURCES = $(wildcard tests/fuzz/fuzz_*.c)
FUZZERS = $(addprefix $(BUILD)/fuzz/,$(basename $(notdir $(FUZZ_SOURCES))))
FUZZ_TOOLS = $(BUILD)/obj/fuzz-tools.a

$(FUZZ_TOOLS): $(EXTRA_OBJECTS_tests/tools/)
	@rm -f $@
	$(AR) qcs $@ $^

# Objects come before the archives, so a target can stand in for a whole file of the product.
$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o \
	$(call objects,$(filter-out $(FUZZ_SOURCES),$(wildcard tests/fuzz/*.c))) \
	$(FUZZ_TOOLS) $(TEST_SUPPORT) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $^ $(LIBS) -lhiredis -ljansson -lm -o $@

.PHONY: sanitize fuzz fuzzers asan-programs tsan-programs
fuzzers: $(FUZZERS)
tsan-programs: $(BUILD)/bin/kvcli $(BUILD)/bin/kvserver $(addprefix $(BUILD)/tests/,test_client ledger teller)
# The suites that tests/sanitize.sh runs.
asan-programs: $(PROGRAMS) $(addprefix $(BUILD)/tests/,test_client ledger teller test_crashes test_outage test_bad_peers \
	$(basename $(notdir $(wildcard $(patsubst %,tests/%/test_*.c,unit access pool order steps tls transport tools)))))

sanitize:
	@$(INSTALL_PACKAGES) build test sanitizers
	@$(MAKE) $(SUBMAKE_FLAGS) $(ASAN_BUILD) asan-programs
	@$(MAKE) $(SUBMAKE_FLAGS) $(TSAN_BUILD) tsan-programs
	@$(WITH_BUILD) tests/sanitize.sh

fuzz:
	@$(INSTALL_PACKAGES) build test sanitizers
	@$(MAKE) $(SUBMAKE_FLAGS) $(ASAN_BUILD) fuzzers
	@$(WITH_BUILD) tests/fuzz/run.sh '$(ONLY)'

SOAK_STAGES = $(addprefix soak-,variants longevity crashes stack groups sweeps flips histories power-cuts fuzz sanitize)
.PHONY: soak soak-programs $(SOAK_STAGES)

# One stage at a time, even under -j, since several have deadlines.
soak:
	@for stage in $(SOAK_STAGES); do $(MAKE) --no-print-directory $$stage || exit; done

soak-programs:
	@$(INSTALL_PACKAGES) build test rdma
	@$(MAKE) $(SUBMAKE_FLAGS) all test-programs

# The guest's cases all run through test_rdma.sh.
SUITES_WITH_VARIANTS = $(shell grep -lr --include='test_*.sh' check_variant tests | paste -sd '|')
soak-variants: soak-programs
	$(WITH_BUILD) CASE=variant tests/run.sh 'test_rdma.sh|$(SUITES_WITH_VARIANTS)'

soak-longevity: soak-programs
	$(WITH_BUILD) tests/run.sh tests/longevity/

# Two commands at once, so that a long stage takes half the time. Both must pass.
side_by_side = $(1) & $(2); status=$$?; wait $$! && exit $$status

soak-crashes: soak-programs
	$(call side_by_side,$(call crash_states_from,1000),$(call crash_states_from,100000))
crash_states_from = RPKV_SIM=$(1),600,5000000 $(BUILD)/tests/test_crashes
soak-stack: soak-programs
	RPKV_STACK=1000,3000 $(BUILD)/tests/test_stack
soak-groups: soak-programs
	$(call side_by_side,$(call group_histories_from,1000),$(call group_histories_from,6000))
group_histories_from = RPKV_GROUPS=$(1),5000 $(BUILD)/tests/test_groups
soak-sweeps: soak-programs
	$(BUILD)/tests/test_sweep '*'
soak-flips: soak-programs
	FLIPS=10000 $(BUILD)/tests/test_bit_flips
soak-histories: soak-programs
	$(WITH_BUILD) RPKV_LINEAR_PASSES=20 $(BUILD)/tests/test_histories
soak-power-cuts: soak-programs
	$(call side_by_side,$(call power_cuts_from,1),$(call power_cuts_from,11))
power_cuts_from = $(WITH_BUILD) tests/guest/soak-power-cuts.sh 10 $(1)
soak-fuzz:
	@$(MAKE) --no-print-directory fuzz FUZZ_SECONDS=75
soak-sanitize:
	@RPKV_SIM=1,600,200000 TEST_SECONDS=3600 $(MAKE) --no-print-directory sanitize
