# shellcheck shell=sh disable=SC2154
# What `baton up` and `baton down` run on a node. launcher.cpp sets the variables that this does not.
# It says how things went in a line that starts "baton-up:", as a login may print lines of its own.
set -eu
umask 077
workers=${XDG_STATE_HOME:-$HOME/.local/state}/baton/workers
programs=${XDG_CACHE_HOME:-$HOME/.cache}/baton/programs
state=$workers/$(uname -n)-$address # machines may share a home

finish() { echo "baton-up: $1" && exit; }
fail() { echo "$1" >&2 && exit 1; }

# Tells a process from any other that has had its id. Empty once it has ended.
birth_of() {
  sed 's/.*) //' "/proc/$1/stat" 2>/dev/null |
    awk -v boot="$(cat /proc/sys/kernel/random/boot_id)" '$1 != "Z" { print boot "-" $20 }'
}

is_running() {
  [ -f "$state.pid" ] && read -r format pid birth its_key its_build <"$state.pid" &&
    [ "$format" = baton-worker-1 ] && [ "$(birth_of "$pid")" = "$birth" ]
}

# The first signal drains it, and the second stops it at once.
stop_worker() {
  for signal in TERM TERM KILL; do
    if is_running; then kill -s "$signal" "$pid" || :; fi
    waits=0
    while is_running && [ $((waits += 1)) -le 200 ]; do sleep 0.05; done
  done
  if is_running; then fail "its worker, process $pid, does not end"; fi
  rm -f "$state.pid"
}

check_machine() {
  [ "$(uname -sm)" = "$platform" ] ||
    fail "it is $(uname -sm), and this baton is for $platform; install $version there"
  for flag in $cpu_flags; do
    grep -qw -e "$flag" /proc/cpuinfo ||
      fail "its CPU lacks $flag, and this baton was built for one CPU; use a package of baton, or install $version there"
  done
}

unpack_program() {
  mkdir -p "$programs"
  find "$programs" -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {} +
  partial=$(mktemp -d "$programs/partial-XXXXXX")
  trap 'rm -rf "$partial"' EXIT
  tar -xomf - -C "$partial" 2>/dev/null || fail "cannot unpack baton in $programs; is the disk full?"
  mv -T "$partial" "$programs/$build" 2>/dev/null || [ -d "$programs/$build" ]
}

start_worker() {
  mkdir -p "$workers"
  : >"$state.log"
  cd "$HOME"
  printf '%s\n' "$key" | setsid "$@" worker --listen "$listen" --key-from-stdin >>"$state.log" 2>&1 &
  pid=$!
  birth=$(birth_of "$pid")
  echo "baton-worker-1 $pid ${birth:-ended} $key_name $build" >"$state.pid"
  until grep -q '^listening on ' "$state.log"; do
    is_running || fail "its worker did not start: $(tail -n 1 "$state.log")"
    sleep 0.02
  done
}

if [ "$action" = stop ]; then
  is_running || finish absent
  stop_worker
  finish stopped
fi

if is_running; then
  [ "$its_key" = "$key_name" ] || fail "its worker was started with another cluster key; see baton down"
  [ "$its_build" != "$build" ] || finish running
elif [ "$answers" = true ]; then
  finish foreign
fi

if [ "$(baton --version 2>/dev/null </dev/null)" = "$version" ]; then
  set -- baton
else
  check_machine
  if [ "$action" = copy ]; then unpack_program; fi
  [ -d "$programs/$build" ] || finish missing
  touch "$programs/$build"
  set -- "$programs/$build/baton" --library-path "$programs/$build" "$programs/$build/baton.bin"
fi
stop_worker
start_worker "$@"
finish started
