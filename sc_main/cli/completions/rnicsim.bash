# shellcheck shell=bash
# Completes rnicsim's commands, options, parameters, presets and rules in bash. It needs bash-completion.
_rnicsim() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword
    _init_completion -n =: || return
    mapfile -t COMPREPLY < <("${1/#\~/$HOME}" complete -- "${words[@]:1:cword-1}" "$cur" 2>/dev/null)
    [[ ${COMPREPLY[0]-} != *[=:] ]] || compopt -o nospace
    # Bash replaces only what follows the last '=' or ':'.
    COMPREPLY=("${COMPREPLY[@]#"${cur%"${cur##*[=:]}"}"}")
}
complete -o default -F _rnicsim rnicsim
