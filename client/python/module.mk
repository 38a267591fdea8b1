# The extension module. wheel_backend.py has make read this behind the project's Makefile, and
# gives MODULE and PYTHON_INCLUDE.

MODULE_SOURCES = $(wildcard client/python/native/*.c)
CLIENT_ARCHIVE = $(BUILD)/obj/python-client.a

# As librpkv.a, but without the server and the libraries that only it needs.
$(CLIENT_ARCHIVE): $(filter-out $(BUILD)/obj/server/%,$(LIBRARY_OBJECTS))
	$(LD) -r $^ -o $(@:.a=.o)
	objcopy --localize-hidden $(@:.a=.o)
	@rm -f $@
	$(AR) rcs $@ $(@:.a=.o)

# No objects are kept, since they would suit only one interpreter. The library's names are hidden,
# so that a librpkv.so in the same process cannot take the place of some of them.
$(MODULE): $(MODULE_SOURCES) $(CLIENT_ARCHIVE)
	$(COMPILE) -DNDEBUG -isystem '$(PYTHON_INCLUDE)' -shared $(LDFLAGS) -Wl,--as-needed \
		-Wl,--exclude-libs,ALL $^ $(LIBS) -o $@
