# Completion for fish. Verbs and flags are read from --help, so they are never out of date.

# Prints the words of the command of `bigdir run`. Fails until the cursor has reached it.
function __bigdir_command
    set -l words (commandline -opc)
    test "$words[2]" = run; or return
    set -l index 3
    while test $index -le (count $words)
        switch $words[$index]
            case --
                set index (math $index + 1)
                break
            case --mount
                set index (math $index + 3)
            case -o --options --key-file
                set index (math $index + 2)
            case '-*'
                set index (math $index + 1)
            case '*'
                break
        end
    end
    if test $index -gt (count $words)
        test $index -eq (math (count $words) + 1); or return
        string match -q -- '-*' (commandline -ct); and return 1
    end
    string escape -- $words[$index..-1]
    return 0
end

function __bigdir_choices
    set -l words (commandline -opc)
    if test (count $words) -eq 1
        $words[1] --help 2>/dev/null | string replace -rf '^  ([a-z]+) +' '$1\t'
    else if set -l command (__bigdir_command)
        complete -C (string join ' ' -- $command (commandline -ct))
    else if string match -q -- '-*' (commandline -ct)
        $words[1..2] --help 2>/dev/null | string replace -rf '^ +(-.*?)(  .*)?$' '$1' |
            string match -ra -- '(?<![^ ,])-[^ ,]+'
    end
end

complete -c bigdir -n 'test (count (commandline -opc)) -eq 1; or __bigdir_command >/dev/null' -f
complete -c bigdir -a '(__bigdir_choices)'
