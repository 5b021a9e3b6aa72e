# shellcheck shell=bash
# For a script that sets something up, runs a command, and must take it down however that ends.
# The script defines `take_down`, and keeps its files in $scratch.

scratch=$(mktemp -d -t "onceward-${0##*/}.XXXXXX")
command_pid=

# end_process PID
end_process() {
  kill "$1" 2>/dev/null || true
  wait "$1" || true
}

finish() {
  trap '' HUP INT TERM PIPE
  [[ -z $command_pid ]] || end_process "$command_pid"
  take_down || true
  rm -rf "$scratch"
}

trap finish EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# Bash puts off a trap until a foreground command ends, so the command runs in the background,
# with the standard input and the signals that it would otherwise lose there.
run_command() {
  local status=0
  env --default-signal=INT,QUIT -- "$@" <&0 &
  command_pid=$!
  wait "$command_pid" || status=$?
  command_pid=
  return "$status"
}
