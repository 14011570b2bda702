# shellcheck shell=bash
# The control plane's role reads the cluster's keys and deletes backups. Its pods get a session of that
# role which may do neither, from kedger-metadata, which answers them in the metadata service's place.

# A pod on the host's network differs from the host only by its cgroup.
divert_metadata() {
  local service=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-169.254.169.254}
  service=${service#*://} service=${service%%[:/]*}
  systemctl start user.slice kedger-metadata.service
  iptables-restore -w --noflush <<END
*nat
:KEDGER-METADATA - [0:0]
-A KEDGER-METADATA -m cgroup --path system.slice -j RETURN
-A KEDGER-METADATA -m cgroup --path user.slice -j RETURN
-A KEDGER-METADATA -p tcp -j REDIRECT --to-ports $METADATA_PORT
COMMIT
END
  insert_rule nat OUTPUT -d "$service" -j KEDGER-METADATA
  # Not in the filter table, where a pod network's rules may accept first.
  insert_rule mangle FORWARD -d "$service" -j DROP
  [[ $METADATA_ADDRESS != 127.0.0.1 ]] || return 0
  insert_rule mangle INPUT -p tcp --dport "$METADATA_PORT" -m conntrack ! --ctorigdst "$service" -j DROP
  insert_rule nat PREROUTING -d "$service" -p tcp -j DNAT --to-destination "$PRIVATE_IP:$METADATA_PORT"
}

# insert_rule TABLE CHAIN RULE...
insert_rule() { iptables -w -t "$1" -C "${@:2}" 2>/dev/null || iptables -w -t "$1" -I "${@:2}"; }

# Only IAM knows the role in a profile of the user's own.
own_role() {
  local role
  if [[ -n $ROLE_ARN ]]; then echo "$ROLE_ARN" && return; fi
  if [[ ! -s $RUN/own-role ]]; then
    role=$(profile_role "$PROFILE_NAME" Arn)
    echo "${role:?the instance profile has no role}" >"$RUN"/own-role
  fi
  cat "$RUN"/own-role
}

# They last an hour, the most that STS gives a role. Some SDKs want a quarter of that to be left.
renew_pod_credentials() {
  ! fresh "$RUN"/pod-credentials 600 || return 0
  local role reply key secret token end
  role=$(own_role)
  reply=$(query sts "$REGION" "sts.$REGION" 2011-06-15 AssumeRole "RoleArn=$role" "RoleSessionName=pods-$INSTANCE_ID" \
    DurationSeconds=3600 "Policy=$(fill "OWN_ROLE=$role" <<<"$POD_POLICY")" |
    xml Credentials AccessKeyId SecretAccessKey SessionToken Expiration) ||
    fail "the role ${role##*/} could not assume itself, which its trust policy and any boundary must allow"
  IFS='|' read -r key secret token end <<<"${reply:?}"
  enter_scratch
  cat >credentials <<END
{
  "Code" : "Success",
  "LastUpdated" : "$(date -u +%FT%TZ)",
  "Type" : "AWS-HMAC",
  "AccessKeyId" : "$key",
  "SecretAccessKey" : "$secret",
  "Token" : "$token",
  "Expiration" : "$(date -u -d "$end" +%FT%TZ)"
}
END
  mv credentials "$RUN"/pod-credentials
}
