# Bash completion for Ferry MPI. Options and parameters come from the commands themselves.

_ferry_mpi() {
    local command=${1/#\~/$HOME} word=$2 previous=$3 choices=
    local folder=${command%"${command##*/}"} help=(--help)
    case ${command##*/} in mpiexec* | mpirun*) help+=(all) ;; esac

    if [[ $previous == ?(-)-mca ]]; then
        choices=$("${folder}ferry_info" --all --parsable | awk -F: '$4 == "param" && $6 == "value" { print $5 }')
    elif [[ $previous == ?(-)-@(map|rank)-by ]]; then
        choices="slot node socket core"
    elif [[ $previous == ?(-)-bind-to ]]; then
        choices="none hwthread core l3cache numa socket"
    elif [[ $word == -* ]]; then
        choices=$("$command" "${help[@]}" | grep -oE -- '(^  |, )--?[[:alpha:]][[:alnum:]:-]*' | tr -d ' ,')
    fi 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

# With no choice to offer, Bash falls back on the names of files.
complete -o default -F _ferry_mpi ferry_info ferry_top
for _ferry_name in mpiexec mpirun mpicc mpicxx mpic++ mpifort mpif90 mpif77 ompi_info; do
    complete -o default -F _ferry_mpi "$_ferry_name.ferry"
    # The plain name may be another MPI's.
    if [[ -e $(dirname "$(command -v "$_ferry_name")")/ferry_info && ! -e $(command -v "$_ferry_name").ferry ]]; then
        complete -o default -F _ferry_mpi "$_ferry_name"
    fi
done
unset _ferry_name
