#compdef rnicsim
# Completes rnicsim's commands, options, parameters, presets and rules in zsh.
local -a found
found=(${(f)"$(${~words[1]} complete -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
if (( $#found )); then
    compadd -S '' -- ${(M)found:#*[=:]}
    compadd -- ${found:#*[=:]}
else
    compset -P '*='
    _files
fi
