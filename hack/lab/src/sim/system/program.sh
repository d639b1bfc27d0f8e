#!/bin/bash
# Stands in for each program that would change or read the real machine: the lab answers.
name=${0##*/} words=("$@")
# So that a fault can be aimed at one kind of request.
if [[ $name == sudo ]] && input=$(cat) && [[ $input =~ \"ask\":\"([a-z]+)\" ]]; then words+=("${BASH_REMATCH[1]}"); fi
exec 9<>"/dev/tcp/127.0.0.1/$(</run/lab-port)"
(IFS=$'\t' && printf '%s\t%s\n' "$name" "${words[*]}" >&9)

hang_up() {
    kill -KILL "$(</run/session-"${SSH_CONNECTION// /-}")"
    exit 255
}

read -r status <&9 || hang_up
if [[ $status != run ]]; then
    if ((status == 0)); then cat <&9; else cat <&9 >&2; fi
    exit "$status"
fi
# sudo. The lab may lose the reply.
shift
reply=$("$@" 9>&- <<<"$input")
status=$?
echo ran >&9
read -r <&9 || hang_up
printf '%s\n' "$reply"
exit "$status"
