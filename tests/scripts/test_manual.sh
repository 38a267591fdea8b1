#!/bin/bash
# The man pages and bash completion, against what the programs and headers say of themselves.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tools/packaging/completion.bash
source "$root/tools/packaging/completion.bash"

# entries PAGE PATTERN: the bold words in the headings of a page's entries.
entries() {
	grep -B 1 $'^\t' "$root/tools/packaging/man/$1.scd" | grep '^\*' | grep -oE "\*$2\*" | tr -d '*' |
		sort -u || true
}

# completions WORD...: what bash offers for the last word.
completions() {
	local COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY
	(
		set +e
		trap - ERR
		_rpkv "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
		echo "${COMPREPLY[*]}"
	)
}

# Completion reads --help, so this also shows that it finds every option and command.
page_matches_help() {
	local program=$1 command commands
	commands=$(_rpkv_commands "$("$program" --help)")
	diff <(xargs -rn 1 <<<"$commands" | sort) <(entries "$program.1" '[a-z]+')
	for command in '' $commands; do
		completions "$program" ${command:+"$command"} -
	done | tr ' ' '\n' | sort -u >options
	grep -qx -- --help options
	diff options <(entries "$program.1" '-[a-zA-Z0-9-]+')
}

library_page_names_every_function() {
	nm --dynamic --defined-only --just-symbols "$BUILD/lib/librpkv.so" | sed -n 's/@@.*//p' |
		grep ^rpkv_ | sort | diff - <(entries rpkv.3 'rpkv_\w+')
}

completion_follows_the_line() {
	expect_output 'create copy check clients' completions kvcli c
	expect_output 'put' completions kvcli --store a.pool pu
	expect_output '' completions kvcli get ''
	expect_output '--if-absent --if-version' completions kvcli put a --if
	expect_output '' completions kvcli put -- --if
	expect_output 'auto apm gpspm' completions kvcli --method ''
	expect_output 'one-sided' completions kvcli --reads o
	expect_output 'jsonl mdb' completions kvcli dump --format ''
	expect_output '-0' completions kvcli keys -0
	expect_output '' completions kvcli -s ''
	expect_output 'busy sleep adaptive' completions kvserver --wait ''
	expect_output '' completions kvserver --pool ''
	expect_output 'load run wire' completions kvbench ''
	expect_output 'a b c d e f' completions kvbench run --workload ''
	expect_output '--scratch' completions kvbench wire --sc
	expect_output '' completions kvbench run --sc
}

check page_matches_help kvcli
check page_matches_help kvserver
check page_matches_help kvbench
check library_page_names_every_function
check completion_follows_the_line
