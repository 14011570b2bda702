# shellcheck shell=bash disable=SC2153
# Takes members out of etcd when the CLI orders it. The leader does that, and answers with what etcd then has.

# ordered ORDER WORD: nothing once the order has lapsed.
ordered() {
  [[ $(values - "$ROSTER_UNTIL" <<<"$1") > $(timestamp) ]] || return 0
  values - "$2" <<<"$1"
}

# id_in MEMBER-LIST MEMBER: nothing if it is not listed.
id_in() { awk -F', ' -v url="https://$(peer_host "$2"):2380" '$4 == url { print $1 }' <<<"$1"; }

# Only a voter that has a quorum serves this read.
serves() { ENDPOINTS=https://$(peer_host "$1"):2379 etcd_ctl get health &>/dev/null; }

# remove_one STAYING LEAVING: one that is down goes first, since the quorum may need the others until then.
remove_one() {
  local list member id chosen=''
  list=$(etcd_ctl member list)
  for member in $2; do
    [[ -n $(id_in "$list" "$member") ]] || continue
    chosen=$member
    serves "$member" || break
  done
  [[ -n $chosen ]] || return 0
  for member in $1; do
    id=$(id_in "$list" "$member")
    if [[ -z $id ]] || ! serves "$member"; then fail "no member is removed while $member does not serve"; fi
  done
  if [[ " $1 " != *" $MEMBER "* ]]; then
    log "handing etcd's lead to a member that stays"
    etcd_ctl move-leader "${id:?}"
  else
    log "removing the member $chosen"
    etcd_ctl member remove "$(id_in "$list" "$chosen")"
  fi
}

# roster ID STAYING LEAVING
roster() {
  local list member
  etcd_ctl get health >/dev/null
  list=$(etcd_ctl member list)
  [[ -n $(id_in "$list" "$MEMBER") ]] || fail "etcd does not list this member"
  echo "$ROSTER_ID $1"
  for member in $2; do
    if [[ -n $(id_in "$list" "$member") ]] && serves "$member"; then echo "$ROSTER_SERVES $member"; fi
  done
  for member in $3; do
    [[ -n $(id_in "$list" "$member") ]] || echo "$ROSTER_REMOVED $member"
  done
}

follow_order() {
  local order staying leaving
  if ! order=$(s3_get "$ROSTER_ORDER" 2>/dev/null); then
    # The object stays, empty: asking for a missing one would fill the account's logs with denials.
    : >"$RUN"/no-order
    s3_put "$ROSTER_ORDER" "$RUN"/no-order -H 'If-None-Match: *' || true
    return
  fi
  staying=$(ordered "$order" "$ROSTER_STAYS")
  leaving=$(ordered "$order" "$ROSTER_LEAVES")
  [[ -n $staying ]] || return 0
  attempt remove_one "$staying" "$leaving"
  roster "$(values - "$ROSTER_ID" <<<"$order")" "$staying" "$leaving" >"$RUN"/roster
  s3_put "$ROSTER_ANSWER" "$RUN"/roster
}

# A member that was still joining when it was removed would get a vote again, and take it along when it goes.
check_not_leaving() {
  local order
  [[ -n $(volume_of "$MEMBER") ]] || fail "the member $MEMBER has left the cluster"
  order=$(s3_list "$ROSTER_ORDER")
  [[ -z $order ]] || order=$(s3_get "$ROSTER_ORDER")
  [[ " $(ordered "$order" "$ROSTER_LEAVES") " != *" $MEMBER "* ]] || fail "the member $MEMBER is being removed"
}
