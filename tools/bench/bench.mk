# `make bench`. Its kvbench also has the peers' drivers, and is never installed.

$(BUILD)/bench/kvbench: $(KVBENCH_OBJECTS) $(call objects,tools/bench/peers/*.c) $(TOOL_OBJECTS) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -lhiredis -llmdb -lrocksdb -ljansson -lm -o $@

$(BUILD)/bench/follow_delay: $(call objects,tools/bench/follow_delay.c) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

.PHONY: bench
bench:
	@$(INSTALL_PACKAGES) build rdma bench
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/bench/kvbench $(BUILD)/bench/follow_delay
	@$(WITH_BUILD) python3 -B tools/bench $(BENCH)
