# Completes rnicsim's commands, options, parameters, presets and rules in fish.
function __rnicsim_complete
    set -l words (commandline --tokenize --cut-at-cursor --current-process)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l found ($words[1] complete -- $words[2..] "$typed" 2>/dev/null)
    if set -q found[1]
        string join \n -- $found
    else
        __fish_complete_path "$typed"
    end
end
complete --command rnicsim --no-files --arguments '(__rnicsim_complete)'
