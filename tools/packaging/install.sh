#!/bin/bash
# `install.sh install|uninstall`, as run by install.mk, which passes the folders. Both walk one list.
# Templates are filled straight into place, so no copy can keep an earlier PREFIX, and
# `sudo make install` leaves nothing of root's in the build.
# shellcheck disable=SC2153 # the names in capitals come from install.mk
set -euo pipefail
shopt -s nullglob
shopt -u patsub_replacement 2>/dev/null || true
umask 022
cd "$(dirname "$0")/../.."
here=tools/packaging
PATH=$PATH:/usr/sbin:/sbin

# What the manual links to beyond itself.
linked_sources() {
	grep -ohP '\]\((\.\./)?\K(client|server|kv|transport|tools)/[^)#]+' README.md docs/*.md | sort -u
}

# Calls `ACTION KIND SOURCE DESTINATION` for everything that is installed.
for_each_file() {
	local action=$1 file name
	for file in $PROGRAMS; do
		"$action" program "$file" "$BINDIR/${file##*/}"
		"$action" data "$here/completion.bash" "$COMPLETIONDIR/${file##*/}"
	done
	for file in $PUBLIC_HEADERS; do
		"$action" data "$file" "$INCLUDEDIR/${file##*/}"
	done
	"$action" program "$BUILD/lib/$SHARED_FILE" "$LIBDIR/$SHARED_FILE"
	"$action" link "$SHARED_FILE" "$LIBDIR/$SONAME"
	"$action" link "$SONAME" "$LIBDIR/librpkv.so"
	"$action" data "$BUILD/lib/librpkv.a" "$LIBDIR/librpkv.a"
	"$action" template "$here/rpkv.pc.in" "$PKGCONFIGDIR/rpkv.pc"
	"$action" template "$here/systemd/rpkv.service.in" "$UNITDIR/rpkv.service"
	"$action" data "$here/systemd/rpkv.sysusers" "$SYSUSERSDIR/rpkv.conf"
	"$action" settings "$here/systemd/rpkv.default" "$SYSCONFDIR/default/rpkv"
	for file in "$here"/man/*.scd; do
		name=$(basename "$file" .scd)
		"$action" manual "$file" "$MANDIR/man${name##*.}/$name"
	done
	while IFS= read -r file; do
		"$action" data "$file" "$DOCDIR/$file"
	done < <(find README.md LICENSE docs -type f && linked_sources)
}

# Unless the loader searches the folder by itself.
rpath_flag() {
	# shellcheck disable=SC2016 # pkg-config expands it
	[[ $LIBDIR =~ ^((/usr|/usr/local)?/+lib(/[^/]+-linux-[^/]+)?|(/usr)?/+lib64)/*$ ]] || echo ' -Wl,-rpath,${libdir}'
}

fill() {
	local text name
	text=$(<"$1")
	for name in PREFIX BINDIR LIBDIR INCLUDEDIR SYSCONFDIR DOCDIR VERSION LIBS; do
		text=${text//@$name@/${!name}}
	done
	printf '%s\n' "${text//@RPATH@/$(rpath_flag)}"
}

write_to() {
	rm -f "$1"
	cat >"$1"
}

install_file() {
	local kind=$1 source=$2 target=$DESTDIR$3
	[[ $kind != manual ]] || command -v scdoc >/dev/null || return 0
	if ! mkdir -p "${target%/*}" || [[ ! -w ${target%/*} ]]; then
		echo "Cannot write to ${target%/*}. Use sudo, or a PREFIX of your own such as ~/.local." >&2
		exit 1
	fi
	case $kind in
	program) install -m 755 "$source" "$target" ;;
	data) install -m 644 "$source" "$target" ;;
	link) ln -sfn "$source" "$target" ;;
	template) fill "$source" | write_to "$target" ;;
	manual) fill "$source" | scdoc | write_to "$target" ;;
	settings) [[ -e $target ]] || install -m 644 "$source" "$target" ;;
	esac
}

uninstall_file() {
	local kind=$1 source=$2 target=$DESTDIR$3
	if [[ $kind == settings && -e $target ]] && ! cmp -s "$source" "$target"; then
		echo "Keeping $target, which was edited." >&2
	else
		rm -f "$target"
	fi
}

refresh_loader_cache() {
	if [[ -z $DESTDIR && -z $(rpath_flag) ]] && ((EUID == 0)) && command -v ldconfig >/dev/null; then
		ldconfig
	fi
}

for name in PREFIX BINDIR LIBDIR INCLUDEDIR SYSCONFDIR PKGCONFIGDIR MANDIR DOCDIR COMPLETIONDIR \
	UNITDIR SYSUSERSDIR; do
	# rpkv.pc and the unit name these folders, and neither could quote them for every reader.
	if [[ ${!name} != /* || ${!name} == *[[:space:]\"\'\\\#%]* ]]; then
		echo "$name is '${!name}'. Give an absolute path without spaces, quotes, \\, # or %." >&2
		exit 2
	fi
done

case $1 in
install)
	for_each_file install_file
	command -v scdoc >/dev/null || echo "The man pages were left out; they need scdoc." >&2
	echo "Installed rpkv $VERSION in $DESTDIR$PREFIX"
	;;
uninstall)
	for_each_file uninstall_file
	[[ ! -d $DESTDIR$DOCDIR ]] || find "$DESTDIR$DOCDIR" -type d -empty -delete
	;;
esac
refresh_loader_cache
