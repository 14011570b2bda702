# shellcheck shell=bash
# Answers a worker's request to join. Its key is the caller's IAM user id, `<role id>:<instance id>`,
# and nothing in its body is trusted but as a public key.

ADMITTED=$RUN/admitted

close() {
  s3_purge "join/answers/$1"
  s3_purge "join/requests/$1"
  rm -rf "${ADMITTED:?}/$1"
}

refuse() {
  log "refused $1: $2"
  echo "refused: $2" >answer
  s3_purge "join/answers/$1"
  s3_put "join/answers/$1" answer
  s3_purge "join/requests/$1"
  rm -rf "${ADMITTED:?}/$1"
  exit 0
}

# check_role CALLER PROFILE: IAM allows few calls a second, so a match is remembered for a while.
check_role() {
  local known=$RUN/roles/$2:${1%:*} roles
  ! fresh "$known" 300 || return 0
  roles=$(query iam "$IAM_REGION" "$IAM_HOST" 2010-05-08 GetInstanceProfile "InstanceProfileName=$2")
  [[ $roles == *"<RoleId>${1%:*}<"* ]] || refuse "$1" "that is not the instance's role"
  install -D /dev/null "$known"
}

# A configuration is named by its digest, and so never changes.
labels_of() {
  local known=$RUN/labels/${1##*/}
  if [[ ! -s $known ]]; then
    s3_get "$1" >script
    sed -n '3s/^# labels: //p' script >new-labels
    mkdir -p "${known%/*}"
    mv new-labels "$known"
  fi
  cat "$known"
}

answer() {
  local caller=$1 id=${1#*:} instance profile group config name provider file
  enter_scratch
  instance=$(instances "instance-id=$id" "tag:kedger.io/cluster-id=$CLUSTER_ID" instance-state-name=running)
  if [[ $instance != *"<instanceId>$id<"* ]]; then
    log "dropped the request of $caller: not a running instance of this cluster"
    close "$caller"
    exit 0
  fi
  profile=$(grep -oP '<iamInstanceProfile>.*?<arn>\K[^<]*' <<<"$instance") || refuse "$caller" "the instance has no role"
  check_role "$caller" "${profile##*/}"

  s3_get "join/requests/$caller" --range 0-16383 >request
  group=$(grep -oP '<key>kops\.k8s\.io/instancegroup</key>\s*<value>\K[^<]*' <<<"$instance" || true)
  config=$(values request config | head -n 1)
  [[ $config =~ ^config/nodes/"$group"/[0-9a-f]{64}$ ]] || refuse "$caller" "that is not the configuration of the instance's group"
  openssl req -in request -verify -noout 2>&1 | grep -q 'verify OK' || refuse "$caller" "that is not a certificate request"
  [[ $(openssl req -in request -noout -subject -nameopt RFC2253) == "subject=CN=$id" ]] ||
    refuse "$caller" "an instance can ask only for itself, as CN=$id"
  labels_of "$config" >labels

  name=$(name_of "$instance" "$id")
  provider=$(provider_of "$name")
  # Its kubelet has a certificate, and from now on any pod on the host's network has its role.
  if [[ ${provider##*/} == "$id" ]]; then
    log "$id has joined already, and gets only its labels"
  else
    release_name "$name" "$id" "$provider"
    openssl req -in request -noout -pubkey >key.pub
    issue_node_certificates key.pub "$name" "$(xml privateIpAddress <<<"$instance")"
    cp "$PKI"/ca.crt .
    {
      echo "node $name"
      for file in ca.crt kubelet-client.crt kubelet-server.crt; do echo "file $file" && cat $file; done
    } >answer
    s3_put "join/answers/$caller" answer
    log "admitted $id as $name"
  fi
  mkdir -p "$ADMITTED/$caller"
  cp labels "$ADMITTED/$caller"
  echo "$name" >"$ADMITTED/$caller/name"
}

# A request stays open until its Node has its labels, so another member can take over at any point.
# Labelling comes before answering again, or a long round would never get to it.
serve() {
  local caller=$1 name provider
  if [[ -s $ADMITTED/$caller/name ]]; then
    name=$(<"$ADMITTED/$caller/name")
    provider=$(provider_of "$name")
    if [[ ${provider##*/} == "${caller#*:}" ]]; then
      patch_node "$name" "{\"metadata\":{\"labels\":$(<"$ADMITTED/$caller/labels")}}"
      close "$caller"
      return
    fi
  fi
  fresh "$ADMITTED/$caller/name" 300 || answer "$caller"
}
