# shellcheck shell=bash
# opentelemetry-cpp, which Debian 12 lacks, for examples/opentelemetry.cpp.

conda_opentelemetry=${root:?}/build/opentelemetry

install_opentelemetry() {
  [[ ! -e $conda_opentelemetry/lib/libstdc++.so.6 ]] || return 0
  command -v micromamba >/dev/null || fail "micromamba is not on the PATH; install it first"
  # Only its exporters need gRPC and the rest. Its SDK needs a newer libstdc++ than Debian 12's.
  local packages=('libopentelemetry-cpp=1.27' 'libopentelemetry-cpp-headers=1.27' libstdcxx)
  say "about to install with micromamba, into $conda_opentelemetry: ${packages[*]}"
  rm -rf "$conda_opentelemetry"
  micromamba create --quiet --yes --prefix "$conda_opentelemetry" --override-channels \
    --channel conda-forge --no-deps "${packages[@]}" >&2
}
