#!/bin/bash
# Runs every check, even after one fails. `make lint` passes the compiler, its flags and the
# library's objects.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit

read -ra compiler <<<"${CC:?}"
read -ra preprocess <<<"${PREPROCESS:?}"
read -ra warnings <<<"${WARNINGS:?}"
preprocess+=(-isystem "$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')")

files_named() {
	find . \( -name '.?*' -o -path './build*' \) -prune -o -type f -name "$1" -printf '%P\n' | sort
}
mapfile -t sources < <(files_named '*.c')
mapfile -t headers < <(files_named '*.h')
mapfile -t scripts < <(files_named '*.sh')

for_each_source() {
	printf '%s\n' "${sources[@]}" | xargs -P "$(nproc)" -I{} "$@"
}

# Each release of clang-format lays out a few things in its own way, so only one can be the judge.
check_format() {
	local version
	version=$(clang-format --version) || return
	if [[ $version != *"version 14."* ]]; then
		echo "lint: format is skipped, since it needs Debian 12's clang-format 14, not $version"
		return
	fi
	clang-format --dry-run --Werror "${sources[@]}" "${headers[@]}"
}

check_layers() {
	tools/scripts/check-layers.sh "${sources[@]}" "${headers[@]}"
}

check_scripts() {
	shellcheck --external-sources .ci/run "${scripts[@]}" &&
		shellcheck --shell bash tools/packaging/completion.bash
}

check_python() {
	local folders=(client/python tools/bench tests/python tests/redis)
	local mypy=(env MYPYPATH=client/python mypy --strict --no-error-summary --cache-dir /dev/null)
	black --check --quiet --diff --line-length 100 "${folders[@]}" &&
		flake8 --extend-ignore E501,E203 "${folders[@]}" &&
		"${mypy[@]}" tools/bench/*.py &&
		"${mypy[@]}" client/python tests/python
}

# The few lines that drive other languages' Redis clients.
check_clients() {
	files_named '*.js' | xargs -n 1 node --check &&
		files_named '*.php' | xargs -n 1 php --syntax-check >/dev/null &&
		! files_named '*.rb' | xargs -n 1 ruby -wc 2>&1 | grep -v '^Syntax OK$'
}

# Optimised, because some warnings come only from the optimiser's analysis.
check_warnings() {
	for_each_source "${compiler[@]}" "${preprocess[@]}" "${warnings[@]}" -Werror -O2 -S {} -o /dev/null
}

check_tidy() {
	for_each_source clang-tidy --quiet {} -- "${preprocess[@]}" 2>&1 |
		sed -E '/^[0-9]+ warnings? generated\.$/d'
}

failed=()
for check in format layers scripts python clients warnings tidy; do
	echo "lint: $check"
	"check_$check" || failed+=("$check")
done
if ((${#failed[@]} > 0)); then
	echo "lint failed: ${failed[*]}" >&2
	exit 1
fi
echo "lint passed"
