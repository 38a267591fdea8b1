# Bash completion for kvcli, kvserver and kvbench. Commands and options come from the program's --help.

# The commands that a help text lists, or names in its usage lines.
_rpkv_commands() {
	sed -nE -e '/^Commands:/,/^$/s/^  ([a-z]+).*/\1/p' \
		-e '1,/^$/s/^(Usage:)? +kv[a-z]+ ([a-z|]+) .*/\2/p' <<<"$1" | tr '|' '\n'
}

_rpkv_options() {
	sed -nE 's/^  (-[a-zA-Z0-9-]+)(, (-[a-z-]+))?.*/\1 \3/p' <<<"$1"
}

# Prints "ARGUMENT description" if the option takes an argument.
_rpkv_argument() {
	[[ $2 =~ ^-[a-zA-Z-]+$ ]] || return 0
	sed -nE "s/^  (-[a-z-]+, )?$2(, -[a-z-]+)? ([A-Z][][A-Z=:,]*) +/\3 /p" <<<"$1"
}

_rpkv() {
	local program=${1/#\~\//$HOME/} current=$2 previous=$3 help commands word command='' argument words=
	local choices=' (([a-z-]+, )*[a-z-]+ or [a-z-]+)( \(.*\))?$'

	COMPREPLY=()
	[[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]] || return 0
	help=$("$program" --help 2>/dev/null) || return 0
	commands=$(_rpkv_commands "$help")
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if [[ -n $word && $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]]; then
			help=$("$program" "$word" --help 2>/dev/null)
			command=$word commands=
			break
		fi
	done

	argument=$(_rpkv_argument "$help" "$previous")
	if [[ $argument =~ $choices ]]; then
		words=${BASH_REMATCH[1]/ or / }
	elif [[ -n $argument ]]; then
		return 0
	elif [[ $current == -* ]] || ((COMP_CWORD == 1 && ${#commands} == 0)); then
		words=$(_rpkv_options "$help")
	elif [[ $command == group && $previous == group ]]; then
		words='promote remove'
	elif [[ $command == clients && $previous == clients ]]; then
		words='kill'
	else
		words=$commands
	fi
	mapfile -t COMPREPLY < <(compgen -W "${words//,/}" -- "$current")
}

# Where nothing else fits, bash offers file names.
complete -o default -F _rpkv kvcli kvserver kvbench
