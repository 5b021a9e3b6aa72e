# shellcheck shell=bash
# Node.js and the packages in package-lock.json, for the tests and the linters.
# Source it after packages.sh.

install_node_modules() {
  # A Node.js from elsewhere brings its own npm, which Debian's would conflict with.
  command -v npm >/dev/null || install_missing nodejs npm

  local installed=${root:?}/node_modules/.installed-lock.json
  cmp --silent "$root/package-lock.json" "$installed" && return
  say "about to install with npm: the packages in package-lock.json, into node_modules"
  (cd "$root" && npm ci --loglevel=error)
  cp "$root/package-lock.json" "$installed"
}
