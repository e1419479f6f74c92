# Completes rnicsim's commands, options, parameters, presets and rules in fish.
function __rnicsim_complete
    set -l words (commandline --tokenize --cut-at-cursor --current-process)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex -- '^~' $HOME $words[1])
    set -l found ($program complete -- $words[2..] "$typed" 2>/dev/null)
    if set -q found[1]
        string join \n -- $found
    else
        set -l start (string match --regex -- '^.*=' "$typed")
        set -l paths (__fish_complete_path (string replace --regex -- '^.*=' '' "$typed"))
        string join \n -- "$start"$paths
    end
end
complete --command rnicsim --no-files --arguments '(__rnicsim_complete)'
