# `make bench`. Its kvbench also has the peers' drivers, and is never installed.

$(BUILD)/bench/kvbench: $(KVBENCH_OBJECTS) $(call objects,tools/bench/peers/*.c) $(TOOL_OBJECTS) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -lhiredis -llmdb -lrocksdb -lcurl -ljansson -lm -o $@

BENCH_HELPERS = $(addprefix $(BUILD)/bench/,follow_delay redis_rounds write_gap)
$(BENCH_HELPERS): $(BUILD)/bench/%: $(BUILD)/obj/tools/bench/%.o $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -lhiredis -o $@

.PHONY: bench
bench:
	@$(INSTALL_PACKAGES) build rdma bench
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/bench/kvbench $(BENCH_HELPERS)
	@$(WITH_BUILD) python3 -B tools/bench $(BENCH)
