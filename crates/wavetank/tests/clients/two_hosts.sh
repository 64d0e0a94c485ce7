#!/usr/bin/env bash
# Runs a command as one Open MPI rank on each of two hosts, `a` and `b`, which are namespaces joined by a cable and cut
# off from all else. It needs root.  two_hosts.sh COMMAND [ARG...]
set -euo pipefail
[[ ${HOST_B+set} ]] || HOST_B= exec unshare --net --uts "$0" "$@"

if [[ $HOST_B ]]; then
  # mpirun has called this in place of ssh.
  exec nsenter --target "$HOST_B" --net --uts sh -c "${*:2}"
fi

unshare --net --uts sleep infinity &
HOST_B=$!
trap 'kill $HOST_B' EXIT
until [[ $(cat "/proc/$HOST_B/comm") == sleep ]]; do sleep 0.01; done
ip link add cable type veth peer name cable netns "$HOST_B"
set_up='hostname "$1"; ip address add "$2/24" dev cable; ip link set cable up; ip link set lo up'
sh -ec "$set_up" - a 10.0.0.1
nsenter --target "$HOST_B" --net --uts sh -ec "$set_up" - b 10.0.0.2
# Open MPI passes over a link that isn't running yet.
is_up='ip link show cable | grep -q "state UP"'
until sh -c "$is_up" && nsenter --target "$HOST_B" --net sh -c "$is_up"; do sleep 0.1; done

agent=$(realpath "$0")
OMPI_MCA_plm_rsh_agent=$agent PRTE_MCA_plm_ssh_agent=$agent \
  mpirun --allow-run-as-root --host 10.0.0.1,10.0.0.2 -n 2 --bind-to none --mca btl_tcp_if_include cable \
  -x NCCL_SOCKET_IFNAME=cable -x NCCL_IB_DISABLE=1 -x NCCL_RAS_ENABLE=0 "$@"
