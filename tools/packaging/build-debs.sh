#!/bin/bash
# `make deb`. debhelper wants debian/ at the top of the sources, so it works on a copy in $BUILD.
set -euo pipefail
umask 022
cd "$(dirname "$0")/../.."
output=${BUILD:?}/deb
sources=$output/rpkv-${VERSION:?}

# The version is stated only in rpkv_base.h, and the history is git's.
changelog() {
	local time=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
	printf 'rpkv (%s) unstable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n' "$VERSION" \
		"$VERSION" "$(sed -n 's/^Maintainer: //p' tools/packaging/debian/control)" \
		"$(date -uR -d "@$time")"
}

rm -rf "$output"
mkdir -p "$sources"
cp -r Makefile README.md LICENSE client docs kv server tests tools transport tools/packaging/debian \
	"$sources/"
changelog >"$sources/debian/changelog"

cd "$sources"
# The calling make's settings would override those of debian/rules.
if ! env -i PATH="$PATH" DEB_BUILD_OPTIONS="${DEB_BUILD_OPTIONS:-}" \
	dpkg-buildpackage --build=binary --no-sign --no-pre-clean >"$output/build.log" 2>&1; then
	tail -n 30 "$output/build.log" >&2
	echo "The packages were not built; the whole log is $output/build.log" >&2
	exit 1
fi
rm -rf "$sources"
printf '%s\n' "$output"/*.deb
