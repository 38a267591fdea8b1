#include "server/redis/lua/library.h"

#include "kv/base/error.h"
#include "kv/base/on_demand.h"
#include "kv/base/wait.h"

struct lua_library lua_library;

static void find_optional(const char *file, const char *name, void *function)
{
	void *module = dlopen(file, RTLD_NOW);

	if (module != NULL)
		find_function(module, name, function);
}

static bool load(void)
{
	/* Global, since the modules name no library of their own. Debian's symbols have versions.
	 */
	void *lua = dlopen("liblua5.1.so.0", RTLD_NOW | RTLD_GLOBAL);
	bool is_whole = lua != NULL;

#define FIND(name) is_whole = is_whole && find_function(lua, #name, &lua_library.call_##name);
	LUA_FUNCTIONS(FIND)
#undef FIND
	find_optional("libmd.so.0", "SHA1Data", &lua_library.sha1_as_text);
	find_optional("liblua5.1-cjson.so.0", "luaopen_cjson", &lua_library.open_cjson);
	find_optional("liblua5.1-bitop.so.0", "luaopen_bit", &lua_library.open_bit);
	return is_whole && lua_library.sha1_as_text != NULL;
}

int lua_library_load(void)
{
	static struct lock lock;
	static _Atomic bool is_loaded;

	if (atomic_load(&is_loaded))
		return RPKV_OK;
	lock_acquire(&lock);
	if (!atomic_load(&is_loaded))
		atomic_store(&is_loaded, load());
	lock_release(&lock);
	return atomic_load(&is_loaded)
	               ? RPKV_OK
	               : fail(RPKV_UNSUPPORTED, "scripts need Lua 5.1; on the server, install "
	                                        "liblua5.1-0, libmd0, lua-cjson and lua-bitop");
}
