#!/bin/bash
# The public headers in a user's compiler, and the names that the libraries export.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

strict=(-pedantic -Wall -Wextra -Werror -fsyntax-only -I"$BUILD/include")

# headers_compile COMPILER LANGUAGE STANDARD
headers_compile() {
	local header
	for header in "$BUILD"/include/*.h; do
		"$1" -x "$2" -std="$3" "${strict[@]}" - <<<"#include <${header##*/}>"
	done
	"$1" -x "$2" -std="$3" "${strict[@]}" "$root/tests/install/user.c"
}

cxx_program_links() {
	c++ -x c++ -I"$BUILD/include" "$root/tests/install/user.c" -L"$BUILD/lib" -lrpkv -o user
}

# A later field could land in padding, which an older caller has left uninitialised.
options_have_no_padding() {
	{
		echo '#include <rpkv_base.h>'
		echo 'typedef struct rpkv_group_value rpkv_group_value;'
		echo '#pragma GCC diagnostic error "-Wpadded"'
		sed -n '/^typedef void rpkv_server_log/p; /^typedef int rpkv_arbiter/p; /^typedef struct rpkv_\w*options {/,/^}/p' \
			"$BUILD"/include/*.h
		echo 'rpkv_options client; rpkv_server_options server;'
	} >options.c
	cc "${strict[@]}" options.c
}

# What the compiler takes for a function, whether or not it is marked RPKV_API.
declared_functions() {
	gcc -I"$BUILD/include" -fsyntax-only -aux-info declarations "$root/tests/install/user.c"
	sed -nE 's/^.*include\/rpkv\w*\.h:.*extern [^(]*\b(\w+) \(.*/\1/p' declarations | sort
}

shared_library_exports_the_headers() {
	declared_functions >declared
	grep -qx rpkv_open declared
	nm --dynamic --defined-only --just-symbols "$BUILD/lib/librpkv.so" | grep -v '^RPKV_' >exported
	! grep -vE '@@RPKV_[0-9.]+$' exported || fail "those have no version"
	sed 's/@.*//' exported | sort | diff declared -
	sed -nE 's/^\s*(rpkv_\w+);/\1/p' "$root/tools/packaging/librpkv.map" | sort | diff declared -
	readelf --dynamic "$BUILD/lib/librpkv.so" | grep -F 'soname: [librpkv.so.1]'
}

# What release 1.0 needed. A program's link line and a package's dependencies rest on this list.
shared_library_needs_no_further_library() {
	readelf --dynamic "$BUILD/lib/librpkv.so" | sed -nE 's/.*\(NEEDED\).*\[(.*)\.so.*/\1/p' >needed
	grep -qx librpma needed
	! grep -vxE 'lib(rpma|pmemobj|pmem|sodium|c)|ld-linux.*' needed || fail "those are new"
}

static_library_exports_the_headers() {
	declared_functions >declared
	nm --extern-only --defined-only --just-symbols "$BUILD/lib/librpkv.a" | sort | diff declared -
	! grep -v '^rpkv_' declared || fail "those lack the prefix"
}

check headers_compile cc c c99
check headers_compile cc c c17
check headers_compile c++ c++ c++11
check headers_compile c++ c++ c++20
check cxx_program_links
check options_have_no_padding
check shared_library_exports_the_headers
check shared_library_needs_no_further_library
check static_library_exports_the_headers
