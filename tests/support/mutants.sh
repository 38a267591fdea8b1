# shellcheck shell=bash
# What the scripts share that remove safeguards, in a copy of the tree. Each defines `passes`, which
# leaves its output in `log`. The script's argument picks safeguards by a regular expression.

cd "$(dirname "$0")/../.." || exit

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r Makefile kv transport server client tools tests "$scratch"
cd "$scratch" || exit

wanted=${1:-.}
tried=0
survivors=0

# NAME FILE TEXT REPLACEMENT
mutate() {
	local original
	[[ $1 =~ $wanted ]] || return 0
	tried=$((tried + 1))
	original=$(<"$2")
	[[ $original == *"$3"* ]] || { echo "$2 no longer holds '$3'; update $0" && exit 1; }
	printf '%s\n' "${original/"$3"/"$4"}" >"$2"
	if passes; then
		printf '%-24s SURVIVED\n' "$1"
		survivors=$((survivors + 1))
	else
		printf '%-24s %s\n' "$1" "$(grep -m1 -oE '^(ERROR: |not ok |\[  FAILED  \] [a-z]).*' log || echo 'crashed or hung')"
	fi
	printf '%s\n' "$original" >"$2"
}

report_mutants() {
	((tried > 0)) || { echo "No safeguard's name matches '$wanted'; see the end of $0." && exit 1; }
	echo "$tried safeguards removed, $survivors unnoticed"
	((survivors == 0))
}
