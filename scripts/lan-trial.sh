#!/usr/bin/env bash
# Builds four hosts in network namespaces on a 100 Mbit bridge, each with sshd, and Mosquitto over TLS.
# Runs a session of each paper on them by `ppdm run --on ssh`, and compares the models with local runs.
# Run it as root, with `ppdm` on the PATH. It needs iproute2, openssh-server and mosquitto.
set -euo pipefail

ppdm=$(command -v ppdm)
roles=(server party-1 party-2 party-3)
broker=mqtts://10.77.0.1:8883
. "$(dirname "$0")/lan-hosts.sh"

mkdir -p /run/sshd bin
ssh-keygen -q -t ed25519 -N '' -f operator
ssh-keygen -q -t ed25519 -N '' -f host
echo "* $(cat host.pub)" >known_hosts
settings=()
for number in 1 2 3 4; do
  role=${roles[number - 1]} && namespace=$net-$role
  ip netns exec "$namespace" /usr/sbin/sshd -D -f /dev/null -h "$work/host" -o PidFile=none -o StrictModes=no \
    -o "ListenAddress=10.77.0.$number" -o "AuthorizedKeysFile=$work/operator.pub" -o PasswordAuthentication=no \
    -o KbdInteractiveAuthentication=no &
  child_pids+=($!)
  printf 'Host %s\n  HostName 10.77.0.%s\n' "$role" "$number" >>ssh_config
  key=$([ "$role" = server ] && echo server || echo "party.$role")
  settings+=(--set "$key.host=$role" --set "$key.folder=$work/hosts/$role" --set "$key.command=$ppdm")
  settings+=(--set "$key.public_key=$(ppdm keygen "$role" --out "keys/$role.key" 2>/dev/null | cut -d'"' -f2)")
done
printf 'Host *\n  IdentityFile %s\n  UserKnownHostsFile %s\n  BatchMode yes\n  ConnectionAttempts 5\n' \
  "$work/operator" "$work/known_hosts" >>ssh_config
printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(command -v ssh)" "$work/ssh_config" >bin/ssh # instead of ~/.ssh/config
chmod +x bin/ssh
operator=(ip netns exec "$net" env "PATH=$work/bin:$PATH") # on the switch

split_data() { ppdm split "$project/ppdm_net/data/$2" --task "$3" --partition "$4" --parties 3 --out "$1" "${@:5}" >/dev/null; }
split_data paper-1 vote.csv naive-bayes horizontal
split_data paper-2 heart.csv naive-bayes vertical --set options.noise=0 --set reveal=true
split_data paper-3 credit-g.csv c45 vertical --set reveal=true
ppdm provision paper-1/session.toml "${settings[@]}" --broker "$broker" --out hosts >/dev/null
for role in "${roles[@]}"; do mv "keys/$role.key" "hosts/$role"; done
ip netns exec "$net-server" hosts/broker/start.sh &
child_pids+=($!)

for paper in paper-1 paper-2 paper-3; do
  ppdm run "$paper/session.toml" --out "$paper/local" >/dev/null 2>&1
  for party in "${roles[@]:1}"; do mv "$paper/$party.csv" "hosts/$party"; done
  "${operator[@]}" ppdm run "$paper/session.toml" "${settings[@]}" --broker "$broker" --on ssh --out "$paper/lan" \
    --allow noise --allow reveal >log 2>&1 || { cat log; exit 1; }
  for party in "${roles[@]:1}"; do # shown to four digits, since rows are summed in a secret order
    diff <(ppdm show "$paper/local/$party") <(ppdm show "$paper/lan/$party")
  done
  echo "$paper gives the local model: $(grep -m1 ' rows in ' log)"
done

remote=(ppdm run paper-3/session.toml "${settings[@]}" --broker "$broker" --on ssh --allow reveal)
wait_for_idle_hosts() { # nothing but sshd and the broker is left on any host
  for _ in $(seq 50); do
    process_count=$(for role in "${roles[@]}"; do ip netns pids "$net-$role"; done | wc -l)
    [ "$process_count" -le 5 ] && return
    sleep 0.2
  done
  echo "$((process_count - 5)) processes were left on the hosts." >&2
  return 1
}
if "${operator[@]}" "${remote[@]}" --set party.party-2.command=/nowhere/ppdm >log 2>&1; then exit 1; fi
grep -q 'not installed on party-2' log
wait_for_idle_hosts
echo "A host without the package is named, and the others stop."

"${operator[@]}" "${remote[@]}" --set evaluation.folds=300 --public-data >log 2>&1 &
launcher=$!
until grep -q evaluation log; do
  kill -0 "$launcher"
  sleep 0.1
done
kill "$launcher"
wait "$launcher" || true
wait_for_idle_hosts
echo "An interrupted run leaves nothing running."
