# shellcheck shell=bash
# Gives etcd's unused space back. Defragmenting stalls a member, so it is done to one at a time.

# etcd_status JSON-PATH...: of the member in ENDPOINTS.
etcd_status() { etcd_ctl endpoint status -w json | json "${@/#/Status }"; }

# The kinds that are raised, such as NOSPACE.
alarms() { etcd_ctl alarm list | sed -n 's/.*alarm:\([A-Z]*\).*/\1/p' | sort -u; }

all_healthy() { ENDPOINTS='' etcd_ctl endpoint health --cluster &>/dev/null; }

# defragment LEAST-WASTE [CONDITION]: each member that wastes this many bytes, this one last, while the condition holds.
defragment() {
  local ENDPOINTS sizes size used others
  IFS=, read -ra others <<<"$(other_endpoints)"
  for ENDPOINTS in "${others[@]}" https://127.0.0.1:2379; do
    sizes=$(etcd_status dbSize dbSizeInUse) || continue
    size=${sizes%|*} used=${sizes#*|}
    ((size - used >= $1)) || continue
    "${2:-true}" || return 0
    log "defragmenting $ENDPOINTS, which uses $used of $size bytes"
    etcd_ctl --command-timeout 5m defrag
  done
}

# A full etcd refuses the write with which the API server compacts it, so it never mends itself.
make_room() {
  local raised
  raised=$(alarms)
  # Disarming would silence an alarm about corruption too.
  [[ $raised == NOSPACE ]] || return 0
  log "etcd is full: dropping its history"
  etcd_ctl --command-timeout 5m compact --physical "$(etcd_status 'header revision')" || true
  defragment 0
  etcd_ctl alarm disarm
}
