#!/bin/bash
# The Python module, installed by pip with no index, on every kind of store that needs no RDMA.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

interpreter=${PYTHON:-/usr/bin/python3}
venv=$(mktemp -d "${TMPDIR:-/var/tmp}/rpkv-venv.XXXXXX") || exit
trap 'rm -rf "$venv"' EXIT
python=$venv/bin/python
export PYTHONDONTWRITEBYTECODE=1

pip() {
	"$python" -m pip --isolated --disable-pip-version-check --no-cache-dir --quiet "$@"
}

# The other cases use what this installs, so it runs whatever $CASE says.
pip_installs_from_the_checkout() {
	"$interpreter" -m venv "$venv"
	RPKV_BUILD=$BUILD pip install --no-index "$root/client/python"
	expect_output "$(kvcli --version | grep -oE '[0-9]+(\.[0-9]+){2}' | head -n 1)" \
		"$python" -c 'import rpkv; print(rpkv.__version__)'
	expect_output PyInit__native nm --dynamic --defined-only --just-symbols \
		"$venv"/lib/*/site-packages/rpkv/_native.*.so
}

# From a repository of the working tree, and from nothing built; unoptimised, to save time.
pip_installs_from_a_git_url() {
	mkdir source
	cp -r "$root"/{Makefile,LICENSE,client,kv,server,tests,tools,transport} source
	git -C source init --quiet
	git -C source add .
	git -C source -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false \
		commit --quiet --message Test
	CFLAGS=-O0 pip install --no-index --target site "git+file://$PWD/source#subdirectory=client/python"
	rm -rf source
	PYTHONPATH=site "$interpreter" -c 'import rpkv; rpkv.open("pool", True, pool_size=2**26)[b"a"] = b"b"'
	expect_output b kvcli --store pool get a
}

missing_headers_name_their_packages() {
	CPPFLAGS=-nostdinc expect_failure 1 'apt install .*python3-dev.*libpmemobj-dev' \
		pip wheel --no-index "$root/client/python"
}

its_types_are_installed() {
	mypy --strict --python-executable "$python" --cache-dir /dev/null "$root/tests/python/typed_use.py"
}

# run_suites ADDRESS MODULE...
run_suites() {
	RPKV_TEST_STORE=$1 RPKV_TEST_SERVER=${server:-} PYTHONPATH=$root/tests/python \
		"$python" -X dev -m unittest "${@:2}"
}

# suites_pass embedded|tcp|shm
suites_pass() {
	need_tmpfs
	case $1 in
	embedded) address=$tmpfs/pool && client create --size 64M ;;
	tcp) start_tcp_server --pool "$tmpfs/pool" --size 64M ;;
	shm) start_server --pool "$tmpfs/pool" --size 64M --listen "shm://$tmpfs/socket" ;;
	esac
	run_suites "$address" mapping changes walks sharing
	client check
}

pools_open_fail_and_grow() {
	run_suites none pools
}

a_server_wants_its_secret_and_may_go_away() {
	require_secret
	start_tcp_server --pool pool --size 64M
	expect_failure 1 rpkv.DeniedError "$python" -c "import rpkv; rpkv.open('$address')"
	expect_failure 1 rpkv.TimeoutError "$python" -c "if True:
		import os, rpkv, signal
		db = rpkv.open('$address', auth_file='secret', timeout=2)
		db[b'key'] = b'value'
		os.kill($server, signal.SIGSTOP)
		while True:
			db[b'key']"
	kill -CONT "$server"
	expect_output value client get key
}

the_manuals_examples_run() {
	awk '/^```/ { inside = $0 == "```python"; next } inside' "$root/docs/python.md" >manual.py
	grep -q rpkv.open manual.py
	"$python" -X dev manual.py
}

CASE='' check pip_installs_from_the_checkout
check_variant pip_installs_from_a_git_url
check missing_headers_name_their_packages
check its_types_are_installed
for store in embedded tcp shm; do
	check suites_pass "$store"
done
check pools_open_fail_and_grow
check a_server_wants_its_secret_and_may_go_away
check the_manuals_examples_run
