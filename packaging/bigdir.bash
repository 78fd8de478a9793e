# Completion for bash. Verbs and flags are read from --help, so they are never out of date.

# Prints the index of the word at which the command of `bigdir run` starts.
_bigdir_command_index() {
  local index=2
  while ((index < COMP_CWORD)); do
    case ${COMP_WORDS[index]} in
      --) ((index += 1)) && break ;;
      --mount) ((index += 3)) ;;
      -o | --options | --key-file | =) ((index += 2)) ;;
      -*) ((index += 1)) ;;
      *) break ;;
    esac
  done
  echo "$index"
}

_bigdir() {
  local word=${COMP_WORDS[COMP_CWORD]} choices= start
  if ((COMP_CWORD > 1)) && [[ ${COMP_WORDS[1]} == run ]]; then
    start=$(_bigdir_command_index)
    if ((start < COMP_CWORD)); then
      COMPREPLY=()
      return
    elif ((start == COMP_CWORD)) && [[ $word != -* ]]; then
      mapfile -t COMPREPLY < <(compgen -c -- "$word")
      return
    fi
  fi
  if ((COMP_CWORD == 1)); then
    choices=$("$1" --help 2>/dev/null | sed -n 's/^  \([a-z]\+\) .*/\1/p')
  elif [[ $word == -* ]]; then
    choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n '/^ \+-/s/\([^ ]\)  .*/\1/;/^ \+-/p' |
      tr ', ' '\n' | grep -e '^-')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _bigdir bigdir
