# shellcheck shell=bash
# Node.js 22 and the npm packages, for the TypeScript package, the tests and the linters.

conda_node=${root:?}/build/node
[[ ! -d $conda_node ]] || PATH=$conda_node/bin:$PATH

has_node() {
  node --eval 'const [major, minor] = process.versions.node.split(".").map(Number);
    process.exit(major > 22 || (major === 22 && minor >= 18) ? 0 : 1)' 2>/dev/null
}

# Debian 12 has only Node.js 18.
install_node() {
  ! has_node || return 0
  command -v micromamba >/dev/null ||
    fail "this needs Node.js 22.18 or later; put that on the PATH, or micromamba so that it can be installed"
  install_missing ca-certificates
  say "about to install with micromamba, into $conda_node: nodejs 22"
  rm -rf "$conda_node" "$conda_node-all"
  micromamba create --quiet --yes --prefix "$conda_node-all" --override-channels \
    --channel conda-forge 'nodejs>=22.18,<23' >&2
  # Its other programs, such as openssl and sqlite3, are not to hide the machine's.
  mkdir -p "$conda_node/bin"
  ln -s "$conda_node-all"/bin/{node,npm,npx} "$conda_node/bin"
  PATH=$conda_node/bin:$PATH
}

# install_locked FOLDER
install_locked() {
  local lock=$root/$1/package-lock.json installed=$root/$1/node_modules/.installed-lock.json
  cmp --silent "$lock" "$installed" && return
  say "about to install with npm: the packages in $1/package-lock.json, into $1/node_modules"
  (cd "$root/$1" && npm ci --loglevel=error)
  cp "$lock" "$installed"
}

install_node_modules() {
  install_node
  install_locked tests
  install_locked clients/node
}

# Compiles the TypeScript package into clients/node/dist.
build_node_client() {
  install_node
  install_locked clients/node
  rm -rf "$root/clients/node/dist"
  "$root/clients/node/node_modules/.bin/tsc" --project "$root/clients/node"
}

# make_npm_package PORTABLE_TREE FOLDER
# Packs what `build_node_client` has made, with that engine and its version.
make_npm_package() (
  local stage version
  stage=$(mktemp -d)
  trap 'rm -rf "$stage"' EXIT
  version=$("$1/bin/onceward" --version)
  cp --recursive "$root"/clients/node/{package.json,README.md,dist} "$stage"
  cp --recursive "$1" "$stage/engine"
  cd "$stage" || exit
  npm pkg set version="${version##* }"
  npm pkg delete devDependencies private
  npm pack --loglevel=error --pack-destination "$2"
)
