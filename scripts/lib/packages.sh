# shellcheck shell=bash
# The Debian 12 packages that the scripts need, and how they are installed.

# shellcheck source=scripts/lib/opentelemetry.sh
source "${root:?}/scripts/lib/opentelemetry.sh"

build_packages=(
  g++ make cmake ninja-build pkg-config ccache ca-certificates
  libcaf-dev libsqlitecpp-dev libsqlite3-dev libpqxx-dev libspdlog-dev nlohmann-json3-dev
  libssl-dev libcli11-dev libtomlplusplus-dev libboost1.81-dev libcurl4-openssl-dev prometheus-cpp-dev
  libutfcpp-dev libhowardhinnant-date-dev libnats-dev librdkafka-dev
)
packaging_packages=(dpkg-dev file)
# What it takes to compile the tests, which clang-tidy does too.
test_build_packages=("${build_packages[@]}" mold catch2 librapidcheck-dev)
test_packages=(
  "${test_build_packages[@]}" "${packaging_packages[@]}" clang-22 libclang-rt-22-dev llvm-22
  postgresql pgbouncer nats-server kcat libfaketime
  sqlite3 openssl chromium fonts-dejavu-core prometheus git curl nginx time strace
  python3 python3-psycopg
)
python_lint_packages=(black flake8 mypy python3-psycopg)
# From version 22, clang-tidy skips system headers, and takes a quarter of the time.
lint_packages=(
  "${test_build_packages[@]}" "${python_lint_packages[@]}"
  clang-format-19 clang-22 clang-tidy-22 clang-tools-22 shellcheck
)

install_for_build() { install_missing "${build_packages[@]}"; }
install_for_packaging() { install_missing "${build_packages[@]}" "${packaging_packages[@]}"; }
install_for_fuzzing() { install_missing "${build_packages[@]}" mold clang-19 libclang-rt-19-dev; }
install_for_simulation() { install_missing "${test_build_packages[@]}"; }
install_for_test() {
  need_security_suite_for clang-22
  install_missing "${test_packages[@]}"
  install_opentelemetry
}
install_for_python_lint() { install_missing "${python_lint_packages[@]}"; }
install_for_lint() {
  need_security_suite_for clang-tidy-22
  install_missing "${lint_packages[@]}"
  install_opentelemetry
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    fail "installing needs root, and there is no sudo; install those packages as root, then run this again"
  fi
}

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

has_service() {
  [[ -e /lib/systemd/system/$1.service ]]
}

turn_off_service() {
  say "turning off the $1 service that came with its package; the tests start their own servers"
  if [[ -d /run/systemd/system ]]; then
    as_root systemctl disable --now "$1"
  elif [[ -x /etc/init.d/$1 ]]; then
    as_root "/etc/init.d/$1" stop
  fi
}

# Debian's installer and images name the security suite, but a plain debootstrap does not.
need_security_suite_for() {
  if ! command -v dpkg-query >/dev/null || is_installed "$1"; then return; fi
  as_root apt-get update -qq
  if apt-cache show "$1" &>/dev/null; then return; fi

  local mirror list=/etc/apt/sources.list.d/bookworm-security.list
  # shellcheck disable=SC2016 # The field is apt's to expand.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sed -n 1p)
  [[ -n $mirror ]] || fail "apt has no $1; install it, then run this again"
  say "about to add Debian's security suite, which has $1, as $list"
  as_root tee "$list" <<<"deb ${mirror%/}-security bookworm-security main" >/dev/null
}

install_missing() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian, so nothing is installed; you need the equivalents of: $*"
    return
  fi

  local name missing=() absent_services=()
  for name in "$@"; do
    is_installed "$name" || missing+=("$name")
  done
  ((${#missing[@]} > 0)) || return 0

  # Debian starts a server when it installs one. A service that was here before is left alone.
  for name in postgresql pgbouncer nats-server prometheus nginx; do
    has_service "$name" || absent_services+=("$name")
  done

  say "about to install with apt-get: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}"

  for name in "${absent_services[@]}"; do
    if has_service "$name"; then
      turn_off_service "$name" || say "could not turn off $name; it may still be running"
    fi
  done
}
