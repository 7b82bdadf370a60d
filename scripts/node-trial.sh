#!/usr/bin/env bash
# Runs the code blocks of the guide in docs/nodes.md, in their order, on hosts in network namespaces.
# Run it as root, with `ppdm` on the PATH. It needs iproute2 and mosquitto.
set -euo pipefail

sites=(north south east)
roles=(server "${sites[@]}" registry)
. "$(dirname "$0")/lan-hosts.sh"

print_block() { # NUMBER ROLE: the guide is written for the site north
  awk -v number="$1" '/^```/ { fences++; next } fences == 2 * number - 1' "$project/docs/nodes.md" | sed "s/north/${2:-north}/g"
}
run_on_host() { (cd "$1" && exec ip netns exec "$net-$1" bash -euc "$2"); }
start_on_host() { # ROLE COMMAND
  (cd "$1" && exec ip netns exec "$net-$1" bash -euc "exec $2") &
  child_pids+=($!)
}

mkdir "${roles[@]}"
print_block 2 >server/federation.toml
for role in "${roles[@]}"; do
  line=$(run_on_host "$role" "$(print_block 1 "$role")" 2>/dev/null)
  sed -i "0,/public_key = \"ed25519:…\"/s||$line|" server/federation.toml
done
run_on_host server "$(print_block 3)"
for role in "${roles[@]}"; do cp "server/deployment/$role"/* "$role"; done
while read -r command; do start_on_host server "$command"; done < <(print_block 4)

ppdm split "$project/ppdm_net/data/heart.csv" --task describe --partition horizontal --parties 3 --out split >/dev/null
for number in 1 2 3; do
  site=${sites[number - 1]}
  awk -v site="$site" '{ print (NR == 1 ? "name" : site "-patient-" NR) "," $0 }' "split/party-$number.csv" >"$site/heart.csv"
  print_block 5 >"$site/policy.toml"
  start_on_host "$site" "$(print_block 6 "$site")"
done

print_block 7 >registry/study.toml
run_on_host registry "$(print_block 8)" >analyst.log 2>&1 &
analyst_pid=$!
child_pids+=("$analyst_pid")
while kill -0 "$analyst_pid" 2>/dev/null && [ "$SECONDS" -lt 180 ]; do
  sleep 0.5
  for site in "${sites[@]}"; do
    id=$(run_on_host "$site" "$(print_block 9 | head -1)" 2>/dev/null | awk '$2 == "pending" { print $1 }') || true
    [ -z "$id" ] || run_on_host "$site" "$(print_block 9 | sed "s/ID/$id/")" >>operators.log
  done
done
kill "$analyst_pid" 2>/dev/null || true
wait "$analyst_pid" || { cat analyst.log; exit 1; }

{ echo 'ignore = ["name"]' && grep -v '^dataset' registry/study.toml; } >pooled.toml
for site in "${sites[@]}"; do printf '[[party]]\nname = "%s"\ndata = "%s/heart.csv"\n' "$site" "$site"; done >>pooled.toml
for study in table:describe regression:logistic-regression tree:c45; do
  ppdm run pooled.toml --set "task=${study#*:}" --pooled --out "pooled-${study%:*}" >/dev/null 2>&1
  diff <(ppdm show "pooled-${study%:*}") <(ppdm show "registry/${study%:*}")
  echo "${study#*:} gives the analyst the pooled result."
done
[ "$(grep -c '^Approved' operators.log)" = 9 ]
run_on_host north "$(print_block 10)"
