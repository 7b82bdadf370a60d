# Sourced by the trials. Builds a host in a network namespace for each of `roles`, at 10.77.0.1 and up, on a 100 Mbit
# bridge, and changes to a temporary directory. At exit it ends `child_pids`, and removes the hosts and the directory.

project=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
net=ppdm-lan-$$
child_pids=()

remove_hosts() {
  kill "${child_pids[@]}" 2>/dev/null || true
  wait
  for namespace in "$net" "${roles[@]/#/$net-}"; do ip netns del "$namespace" 2>/dev/null || true; done
  rm -rf "$work"
}
trap remove_hosts EXIT
cd "$work"

ip netns add "$net"
ip -n "$net" link set lo up
ip -n "$net" link add switch up type bridge
ip -n "$net" address add 10.77.0.100/24 dev switch
for number in $(seq "${#roles[@]}"); do
  namespace=$net-${roles[number - 1]}
  ip netns add "$namespace"
  ip -n "$net" link add "port$number" type veth peer name eth0 netns "$namespace"
  ip -n "$net" link set "port$number" master switch up
  ip -n "$namespace" address add "10.77.0.$number/24" dev eth0
  for device in lo eth0; do ip -n "$namespace" link set "$device" up; done
  tc -n "$net" qdisc add dev "port$number" root tbf rate 100mbit burst 32kb latency 50ms
  tc -n "$namespace" qdisc add dev eth0 root tbf rate 100mbit burst 32kb latency 50ms
done
