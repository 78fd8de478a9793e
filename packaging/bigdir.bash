# Completion for bash. Verbs and flags are read from --help, so they are never out of date.

_bigdir() {
  local word=${COMP_WORDS[COMP_CWORD]} choices=
  if ((COMP_CWORD == 1)); then
    choices=$("$1" --help 2>/dev/null | sed -n 's/^  \([a-z]\+\) .*/\1/p')
  elif [[ $word == -* ]]; then
    choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n '/^ \+-/s/\([^ ]\)  .*/\1/;/^ \+-/p' |
      tr ', ' '\n' | grep -e '^-')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _bigdir bigdir
