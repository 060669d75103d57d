# shellcheck shell=bash
# Asks the program's own help, so that it never falls behind.
_spillway() {
    local program=$1 current=$2 commands choices=
    commands=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z][a-z -]*[a-z]\)  *[A-Z].*/\1/p')
    if ((COMP_CWORD == 1)); then
        choices="$(cut -d ' ' -f 1 <<<"$commands" | uniq) help"
    elif ((COMP_CWORD == 2)); then
        choices=$(awk -v group="${COMP_WORDS[1]}" '$1 == group { print $2 }' <<<"$commands")
    fi
    if [[ $current == -* ]]; then
        choices=$("$program" help "${COMP_WORDS[@]:1:2}" 2>/dev/null | sed -n 's/^  \(--[a-z-]*\).*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

complete -o default -F _spillway spillway
