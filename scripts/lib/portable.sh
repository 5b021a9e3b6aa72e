# shellcheck shell=bash
# Makes the portable program, which runs on any x86-64 Linux. Source it after common.sh.
#
#   bin/onceward                   a static launcher
#   lib/onceward/onceward          the program, beside every library that it needs
#   lib/onceward/loader/onceward   the C library's dynamic loader
#   share/doc/onceward/            the notices
#
# It has no symbolic link, as npm packs none.

portable_sqlite=${root:?}/build/portable-sqlite
# Their code is in the program itself.
portable_compiled_in=(
  libboost1.81-dev libcli11-dev libhowardhinnant-date-dev libsqlitecpp-dev libutfcpp-dev
  nlohmann-json3-dev
)

# Debian 12's SQLite has the WAL-reset bug.
install_portable_sqlite() {
  [[ ! -e $portable_sqlite/lib/libsqlite3.so.0 ]] || return 0
  command -v micromamba >/dev/null ||
    fail "the portable program needs conda-forge's SQLite, but micromamba is not on the PATH; install it first"
  local package='libsqlite>=3.51.3'
  say "about to install with micromamba, into $portable_sqlite: $package"
  rm -rf "$portable_sqlite"
  micromamba create --quiet --yes --prefix "$portable_sqlite" --override-channels \
    --channel conda-forge --no-deps "$package" >&2
}

# libraries_of PROGRAM
# Prints the path of each library that it loads, with the portable SQLite in place of its own.
libraries_of() {
  local listing
  listing=$(LD_LIBRARY_PATH=$portable_sqlite/lib ldd "$1")
  [[ $listing != *'not found'* ]] || fail "$1 lacks libraries: $(grep 'not found' <<<"$listing")"
  sed -n 's/.* => \(.*\) (0x[0-9a-f]*)$/\1/p' <<<"$listing"
}

# packages_of FILE...
packages_of() {
  # dpkg knows a file under either /lib or /usr/lib.
  realpath -- "$@" | sed 's|^/usr||; s|^|*|' | xargs -d '\n' dpkg-query --search | cut -d : -f 1
}

# write_notices FOLDER PACKAGE...
write_notices() {
  local folder=$1 package sqlite
  shift
  mkdir -p "$folder/copyright"
  for package in "$@"; do
    cp "/usr/share/doc/$package/copyright" "$folder/copyright/$package"
  done
  cp --recursive --dereference /usr/share/common-licenses "$folder"
  cp "$root/deploy/portable/launcher.cpp" "$folder"
  sqlite=$(realpath "$portable_sqlite/lib/libsqlite3.so.0")
  {
    sed "s/@SQLITE_VERSION@/${sqlite##*.so.}/" "$root/deploy/portable/NOTICES"
    # shellcheck disable=SC2016 # The fields are dpkg's to expand.
    dpkg-query --show --showformat='${Package;-28} ${source:Package}=${source:Version}\n' "$@" | sort -u
  } >"$folder/NOTICES"
}

# make_portable_tree PROGRAM DESTINATION
# PROGRAM is an onceward that was built on Debian. DESTINATION must be empty or absent.
make_portable_tree() {
  local program=$1 tree=$2 lib=$2/lib/onceward loader=/lib64/ld-linux-x86-64.so.2
  [[ $(uname -m) == x86_64 ]] || fail "the portable program can be made only on x86-64"
  [[ ! -e $tree || -z $(ls -A "$tree") ]] || fail "$tree is not empty; remove it first"
  mkdir -p "$root/build" "$tree/bin" "$lib/loader" "$lib/gconv"
  # Two tests may be here at once.
  { flock 9 && install_portable_sqlite; } 9>"$portable_sqlite.lock"

  local found libraries debian_libraries packages
  found=$(libraries_of "$program")
  mapfile -t libraries <<<"$found"
  install --mode=644 "${libraries[@]}" "$lib"
  install --strip "$program" "$lib/onceward"
  install "$loader" "$lib/loader/onceward"

  # The one conversion that the program asks of iconv.
  install --mode=644 /usr/lib/x86_64-linux-gnu/gconv/UTF-16.so "$lib/gconv"
  printf 'module %s UTF-16 1\n' 'UTF-16// INTERNAL' 'INTERNAL UTF-16//' >"$lib/gconv/gconv-modules"

  local compile=(g++ -std=c++20 -Os -s '-Wl,--gc-sections')
  "${compile[@]}" -static "$root/deploy/portable/launcher.cpp" -o "$tree/bin/onceward"
  "${compile[@]}" -shared -fPIC "$root/deploy/portable/isolation.cpp" -o "$lib/isolation.so"

  mapfile -t debian_libraries < <(grep -vF "$portable_sqlite/" <<<"$found")
  found=$(packages_of "${debian_libraries[@]}")
  mapfile -t packages <<<"$found"
  write_notices "$tree/share/doc/onceward" "${packages[@]}" "${portable_compiled_in[@]}"
  chmod -R u=rwX,go=rX "$tree"
}

# make_portable_tarball TREE FOLDER
make_portable_tarball() {
  local version name
  version=$("$1/bin/onceward" --version)
  name=onceward-${version##* }-linux-x86_64
  tar --create --gzip --file="$2/$name.tar.gz" --directory="$1" --transform="s|^\.|$name|" \
    --sort=name --owner=0 --group=0 --numeric-owner .
}
