# Completion for tritonc. The options are read from its own --help, so they cannot fall behind.

_tritonc() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command= words=
    local commands
    commands=$("$1" --help | sed -n 's/^       tritonc \([a-z][a-z]*\) .*/\1/p')
    if [ "$COMP_CWORD" -gt 1 ] && grep -qxF -- "${COMP_WORDS[1]}" <<<"$commands"; then
        command=${COMP_WORDS[1]}
    fi
    case $previous in
    -t | --target) words="sm_75 sm_80 sm_86 sm_87 sm_89 sm_90a sm_100a sm_103a sm_110a sm_120 sm_120a sm_121a cpu x86_64 aarch64 ascend" ;;
    --device) words="cpu cuda sim" ;;
    --diagnostics) words="text plain color json" ;;
    *)
        if [[ $current == -* ]]; then
            words=$("$1" $command --help | sed -n 's/^  \(-[A-Za-z]*, \)\{0,1\}\(--[a-z-]*\) .*/\2/p')
        elif [ "$COMP_CWORD" = 1 ]; then
            words=$commands
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _tritonc tritonc
