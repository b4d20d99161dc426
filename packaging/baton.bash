# shellcheck shell=bash
# Completion for baton, from what its --help says.
_baton() {
  local word=${COMP_WORDS[COMP_CWORD]} command=("$1") earlier choices
  for earlier in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if _baton_subcommands "${command[@]}" | grep -qxF -e "$earlier"; then command+=("$earlier"); fi
  done
  if [[ $word == -* ]]; then
    choices=$("${command[@]}" --help 2>/dev/null | grep -E '^ {2,10}-' | grep -oE -e '--[a-z-]+')
  else
    choices=$(_baton_subcommands "${command[@]}")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

_baton_subcommands() {
  "$@" --help 2>/dev/null | sed -nE '/^Subcommands:/I,$ s/^  ([a-z]+).*/\1/p'
}

complete -o default -F _baton baton
