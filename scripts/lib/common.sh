# shellcheck shell=bash
# Sourced first by every script.

set -euo pipefail

root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
cores=$(nproc)
# Debian keeps nats-server, pgbouncer and runuser here, off an ordinary user's PATH.
PATH=$PATH:/usr/sbin:/sbin

say() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
}

fail() {
  say "$@"
  exit 1
}

# Prints the comment at the top of the running script.
print_help() {
  sed -n '2,/^$/s/^# \?//p' "$0"
}

bad_usage() {
  print_help >&2
  exit 2
}

if [[ ${1-} == --help || ${1-} == -h ]]; then
  print_help
  exit
fi

# build_preset PRESET [TARGET]
build_preset() {
  (
    cd "$root"
    cmake --preset "$1" --log-level=WARNING
    cmake --build --preset "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}" ${2:+--target "$2"}
  )
}
