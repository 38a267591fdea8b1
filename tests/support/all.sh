# shellcheck shell=bash
# All that a test script needs. `root` is the top of the project.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
export BUILD=${BUILD:-$root/build}

# shellcheck source=tests/support/cases.sh
source "$root/tests/support/cases.sh"
# shellcheck source=tests/support/server.sh
source "$root/tests/support/server.sh"
# shellcheck source=tests/support/crash.sh
source "$root/tests/support/crash.sh"
