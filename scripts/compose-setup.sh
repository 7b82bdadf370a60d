#!/bin/sh
# The `setup` service of docker-compose.yml: fills each role's volume, then waits for the results.
set -eu
trap exit TERM
cd /tmp
ppdm split /source/ppdm_net/data/heart.csv --task naive-bayes --partition vertical --parties 3 \
    --set evaluation.folds=10 --out data >/dev/null
ppdm provision data/session.toml --broker mqtts://broker:8883 --out deployment >/dev/null
for party in party-1 party-2 party-3; do mv "data/$party.csv" "deployment/$party"; done
for role in broker server party-1 party-2 party-3; do
    rm -f "/roles/$role"/*
    cp -p "deployment/$role"/* "/roles/$role"
done
until [ -w /results ]; do sleep 0.2; done
mkdir -p /results/server /results/party-1 /results/party-2 /results/party-3
touch ready

trap 'touch /roles/broker/finished' EXIT
for _ in $(seq 120); do
    if [ "$(find /results/*/*/*/record.json -newer ready 2>/dev/null | wc -l)" -ge 4 ]; then
        echo "The results are in results/."
        exit
    fi
    sleep 1
done
echo "The session did not finish within two minutes." >&2
exit 1
