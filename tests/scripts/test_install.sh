#!/bin/bash
# `make install`, `make uninstall` and `make deb`, as someone outside the checkout meets them.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

version=$(kvcli --version | grep -oE '[0-9]+\.[0-9]+\.[0-9]+')

# With none of the caller's folders, so that nothing lands outside the case's own.
run_make() {
	env -i PATH="$PATH" ${OFI:+OFI="$OFI"} make --silent -C "$root" BUILD="$BUILD" \
		INSTALL_PACKAGES=true "$@"
}

need_program() {
	command -v "$1" >/dev/null || skip "$1 is not installed"
}

unprivileged() {
	if ((EUID == 0)); then
		setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
	else
		"$@"
	fi
}

# Enters a folder where the unprivileged user may write.
enter_home() {
	chmod a+x .. .
	mkdir -m 777 home
	install -m 644 "$root/tests/install/user.c" home/
	cd home
	unprivileged test -w "$PWD" || skip "an unprivileged user cannot reach TMPDIR"
}

# programs_build_and_run BINDIR: the environment leads pkg-config and the loader to the files.
programs_build_and_run() {
	local cflags shared static
	enter_home
	expect_output "$version" pkg-config --modversion rpkv
	read -ra cflags < <(pkg-config --cflags rpkv)
	read -ra shared < <(pkg-config --libs rpkv)
	read -ra static < <(pkg-config --static --libs rpkv)

	unprivileged cc user.c "${cflags[@]}" "${shared[@]}" -o shared
	readelf --dynamic shared | grep -F '[librpkv.so.1]'
	expect_output "hello from $version" unprivileged ./shared

	unprivileged cc user.c "${cflags[@]}" "${static[@]/#-lrpkv/-l:librpkv.a}" -o static
	! readelf --dynamic static | grep -F librpkv.so || fail "the static program needs the .so"
	expect_output "hello from $version" unprivileged ./static

	expect_output hello unprivileged "$1/kvcli" --store user.pool get greeting
	unprivileged "$1/kvserver" --version
	unprivileged "$1/kvbench" --version
}

use_staged_files() {
	export PKG_CONFIG_SYSROOT_DIR=$PWD/stage PKG_CONFIG_LIBDIR=$1/pkgconfig LD_LIBRARY_PATH=$1
}

# links_resolve DOCDIR: Debian keeps the licence under a name of its own.
links_resolve() {
	local page link count=0
	for page in "$1"/README.md "$1"/docs/*.md; do
		while read -r link; do
			[[ -e ${page%/*}/$link || $link == LICENSE ]] || fail "$page links to $link"
			count=$((count + 1))
		done < <(grep -oP '\]\(\K(?!https?:)[^)#]+' "$page")
	done
	((count > 50))
}

only_the_loaders_folders_get_no_run_path() {
	local folder
	for folder in /usr/lib /usr/local/lib /usr/lib/x86_64-linux-gnu /usr/local/lib/rpkv \
		/usr/local/lib64 /usr/libexec /library; do
		run_make install DESTDIR="$PWD/stage" LIBDIR="$folder" >&2
		grep -q rpath "stage$folder/pkgconfig/rpkv.pc" || echo "$folder"
	done >searched
	expect_output '/usr/lib /usr/local/lib /usr/lib/x86_64-linux-gnu' xargs <searched
}

own_prefix_needs_only_pkg_config_path() {
	run_make install PREFIX="$PWD/prefix"
	export PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig
	links_resolve prefix/share/doc/rpkv
	programs_build_and_run "$PWD/prefix/bin"
}

staged_install_works_under_any_umask() {
	(umask 077 && run_make install DESTDIR="$PWD/stage" PREFIX=/usr LIBDIR=/usr/lib64)
	expect_output '' find stage ! -type l \( ! -perm -o+r -o -perm /go+w \)
	! grep -rIl "$PWD" stage || fail "those name DESTDIR"
	grep -x 'EnvironmentFile=/etc/default/rpkv' stage/usr/lib/systemd/system/rpkv.service
	use_staged_files "$PWD/stage/usr/lib64"
	programs_build_and_run "$PWD/stage/usr/bin"
}

changed_prefix_leaves_nothing_stale() {
	need_program scdoc
	run_make install DESTDIR="$PWD/first" PREFIX=/opt/earlier
	run_make install DESTDIR="$PWD/the second" PREFIX='/opt/r&d'
	grep -x 'libdir=/opt/r&d/lib' 'the second/opt/r&d/lib/pkgconfig/rpkv.pc'
	grep -F '/opt/r&d/etc/default/rpkv' 'the second/opt/r&d/share/man/man1/kvserver.1'
	! grep -rIE '/opt/earlier|@[A-Z]+@' 'the second' || fail "those were not filled anew"
}

uninstall_removes_only_its_own() {
	mkdir -p prefix/bin
	touch prefix/bin/other
	run_make install PREFIX="$PWD/prefix"
	run_make uninstall PREFIX="$PWD/prefix"
	expect_output prefix/bin/other find prefix ! -type d -o -name '*rpkv*'
}

edited_settings_are_kept() {
	run_make install PREFIX="$PWD/prefix"
	echo KVSERVER_POOL=/dev/dax0.0 >prefix/etc/default/rpkv
	run_make install PREFIX="$PWD/prefix"
	run_make uninstall PREFIX="$PWD/prefix"
	expect_output KVSERVER_POOL=/dev/dax0.0 cat prefix/etc/default/rpkv
}

sudo_leaves_the_build_to_its_user() {
	((EUID == 0)) || skip "it takes root"
	enter_home
	(cd "$root" && tar -c Makefile README.md LICENSE client docs kv server tools transport tests/*.mk) |
		unprivileged tar -x
	chown 65534 .
	env -i PATH="$PATH" SUDO_UID=65534 SUDO_GID=65534 make --silent install CFLAGS=-O0 \
		INSTALL_PACKAGES=true PREFIX="$PWD/prefix"
	expect_output '' find build ! -uid 65534
	expect_output 0 stat -c %u prefix/bin/kvcli
}

bad_prefix_is_refused() {
	expect_failure 2 'absolute path' run_make install DESTDIR="$PWD/stage/" PREFIX=relative
	expect_failure 2 'without spaces' run_make install DESTDIR="$PWD/stage" PREFIX='/a b'
	[[ ! -e stage ]]
}

unit_is_valid() {
	need_program systemd-analyze
	run_make install PREFIX="$PWD/prefix"
	systemd-analyze verify --man=no prefix/lib/systemd/system/rpkv.service >complaints 2>&1
	! grep -F rpkv.service complaints || fail "systemd complains"
}

units_settings_open_no_port() {
	local KVSERVER_POOL KVSERVER_OPTIONS options
	# shellcheck source=/dev/null
	source <(sed -E 's#/(var/lib|run)/rpkv/##' "$root/tools/packaging/systemd/rpkv.default")
	read -ra options <<<"$KVSERVER_OPTIONS"
	start_server --pool "$KVSERVER_POOL" "${options[@]}"
	client put greeting hello
	stop_server
	expect_output 'ready shm://rpkv.sock' cat server.out
}

debian_packages_work() {
	local package
	need_program dh
	dpkg-checkbuilddeps "$root/tools/packaging/debian/control" || skip "build packages are missing"
	run_make deb BUILD="$PWD/build"
	for package in rpkv librpkv1 librpkv-dev; do
		dpkg-deb --extract "build/deb/${package}_${version}_"*.deb stage
	done
	ls stage/{etc/default/rpkv,lib/systemd/system/rpkv.service,usr/share/man/man1/kvcli.1.gz}
	links_resolve stage/usr/share/doc/rpkv
	use_staged_files "$PWD/stage/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)"
	programs_build_and_run "$PWD/stage/usr/bin"
}

check own_prefix_needs_only_pkg_config_path
check only_the_loaders_folders_get_no_run_path
check staged_install_works_under_any_umask
check changed_prefix_leaves_nothing_stale
check uninstall_removes_only_its_own
check edited_settings_are_kept
check_variant sudo_leaves_the_build_to_its_user
check bad_prefix_is_refused
check unit_is_valid
check units_settings_open_no_port
check_variant debian_packages_work
