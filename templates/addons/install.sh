#!/bin/bash
# Makes the cluster's add-ons match a bundle. Usage: install.sh BUNDLE, with KUBECONFIG set.
#
# Every control-plane node runs this on a timer. One ConfigMap holds the lock and, for each add-on:
#   <name>          "installed <digest>", "installing" or "failed <message>"
#   <name>.release  the namespace of its Helm release
#   <name>.objects  the objects that it created, which alone may be deleted
set -uo pipefail
export LC_ALL=C

readonly BUNDLE=$1
readonly STATUS=kedger-addons
readonly LABEL=kedger.io/addon
# The lock is renewed before each step, and must outlast the longest one.
readonly STEP_SECONDS=200 LOCK_SECONDS=300

WORK=$(mktemp -d) || exit
readonly WORK
trap 'rm -rf "$WORK"' EXIT
export HELM_PLUGINS=$WORK/plugins HELM_CACHE_HOME=$WORK/cache

kube() { timeout -k 5 "$STEP_SECONDS" kubectl --request-timeout=30s "$@"; }
run_helm() { timeout -k 5 "$STEP_SECONDS" helm "$@"; }
field() { [[ ! -f $1 ]] || cat "$1"; }

# Splits the bundle into wanted/<add-on>/<field>. A bundle without its last line is partial.
unpack() {
  [[ $(head -n 1 "$BUNDLE") == 'kedger-addons 1' && $(tail -n 1 "$BUNDLE") == end ]] || return
  mkdir "$WORK/wanted" &&
    awk '$0 ~ /^addon / { print $2 }' "$BUNDLE" >"$WORK/order" &&
    (cd "$WORK/wanted" && xargs -r mkdir <"$WORK/order") &&
    awk -v root="$WORK/wanted" '
      NR == 1 || $0 == "end" || $0 == "" { next }
      /^addon / { addon = root "/" $2 }
      { print > (addon "/all") }
      /^[ !]/ { print substr($0, 3) > block; next }
      /:$/ { block = addon "/" substr($0, 1, length($0) - 1); next }
      { print $2 > (addon "/" $1) }
    ' "$BUNDLE"
}

# Copies the ConfigMap to status/<key>, and its version and annotations to files beside it.
# shellcheck disable=SC2016
read_status() {
  local key value template='{{"@version "}}{{.metadata.resourceVersion}}{{"\n"}}
{{- range $key, $value := .metadata.annotations}}@{{$key}} {{$value}}{{"\n"}}{{end}}
{{- range $key, $value := .data}}{{$key}} {{$value}}{{"\n"}}{{end}}'
  kube get configmap "$STATUS" -n kube-system --ignore-not-found -o go-template="$template" >"$WORK/read" || return
  mkdir "$WORK/status"
  while read -r key value; do
    [[ ! $key =~ ^@?[a-z0-9][a-z0-9.-]*$ ]] || printf '%s\n' "$value" >"$WORK/status/$key"
  done <"$WORK/read"
}

# Writes the given keys (an empty value removes one) and renews the lock. It fails if anyone else
# has written since we last did, so a member that lost the lock cannot go on.
save() {
  local data='' value version
  while (($#)); do
    if [[ -n $2 ]]; then
      value=${2//\\/\\\\}
      data+="${data:+,}\"$1\":\"${value//\"/\\\"}\""
      printf '%s\n' "$2" >"$WORK/status/$1"
    else
      data+="${data:+,}\"$1\":null"
      rm -f "$WORK/status/$1"
    fi
    shift 2
  done
  printf '{"metadata":{"resourceVersion":"%s","annotations":{"locked-by":"%s","locked-until":"%s","bundle-time":"%s"}},"data":{%s}}' \
    "$(field "$WORK/status/@version")" "$HOSTNAME" "$((EPOCHSECONDS + ${lock_for:-$LOCK_SECONDS}))" "$BUNDLE_TIME" "$data" >"$WORK/patch"
  version=$(kube patch configmap "$STATUS" -n kube-system --type merge --patch-file "$WORK/patch" \
    -o jsonpath='{.metadata.resourceVersion}') || return
  echo "$version" >"$WORK/status/@version"
  saved_at=$SECONDS
}

renew() { ((SECONDS - saved_at < 15)) || save; }

lock() {
  local until newest
  if [[ ! -f $WORK/status/@version ]]; then
    kube create configmap "$STATUS" -n kube-system -o jsonpath='{.metadata.resourceVersion}' >"$WORK/status/@version" || return
  fi
  until=$(field "$WORK/status/@locked-until")
  newest=$(field "$WORK/status/@bundle-time")
  if ((until > EPOCHSECONDS)); then
    echo "$(field "$WORK/status/@locked-by") is installing add-ons"
    exit 0
  fi
  # Acting on an older download would remove what another member has just installed.
  if ((BUNDLE_TIME < newest && newest <= EPOCHSECONDS)); then
    echo "another member has installed a newer bundle"
    exit 0
  fi
  save
}

# Helm runs this on what it has rendered, and would not pass on its errors.
make_post_renderer() {
  mkdir -p "$HELM_PLUGINS/patch"
  cat >"$HELM_PLUGINS/patch/plugin.yaml" <<'YAML'
apiVersion: v1
type: postrenderer/v1
name: patch
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: bash
      args: ["${HELM_PLUGIN_DIR}/patch.sh"]
YAML
  cat >"$HELM_PLUGINS/patch/patch.sh" <<'SH'
cat >"$1/rendered.yaml" && kubectl kustomize "$1" 2>"$1/patch-errors"
SH
}

# Prints "<secret> <status> <our label>" for each revision of a release, the newest last.
revisions() {
  kube get secrets -n "$2" -l "owner=helm,name=$1" --no-headers \
    -o custom-columns="A:.metadata.name,B:.metadata.labels.status,C:.metadata.labels.${LABEL//./\\.}" | sort -V
}

install_release() {
  local name=$1 addon=$WORK/wanted/$1 namespace archive newest secret state owner options=()
  namespace=$(field "$addon/namespace")

  mkdir "$addon/pulled"
  [[ ! -f $addon/repository ]] || options+=(--repo "$(field "$addon/repository")")
  [[ ! -f $addon/version ]] || options+=(--version "$(field "$addon/version")")
  run_helm pull "$(field "$addon/chart")" "${options[@]}" --destination "$addon/pulled" || return
  archive=$(echo "$addon"/pulled/*)
  if [[ -f $addon/sha256 && $(sha256sum <"$archive") != "$(field "$addon/sha256")  -" ]]; then
    echo "the downloaded chart does not have the SHA-256 digest $(field "$addon/sha256")" >&2
    return 1
  fi

  # A release cannot move, and uninstalling the old one is too grave to infer from an edit.
  if [[ -f $WORK/status/$name.release && $(field "$WORK/status/$name.release") != "$namespace" ]]; then
    newest=$(revisions "$name" "$(field "$WORK/status/$name.release")" | tail -n 1) || return
    if [[ $newest == *" $name" ]]; then
      echo "the release is in the namespace $(field "$WORK/status/$name.release") and cannot move: uninstall it there, or rename the chart" >&2
      return 1
    fi
  fi

  newest=$(revisions "$name" "$namespace" | tail -n 1) || return
  read -r secret state owner <<<"$newest"
  if [[ -n $secret && $owner != "$name" ]]; then
    echo "the namespace $namespace has a release of this name that the cluster did not install" >&2
    return 1
  fi
  save "$name.release" "$namespace" || return
  case $state in
    # We hold the lock, so its installer died. Helm adopts the objects that it left.
    pending-*) kube delete secret "$secret" -n "$namespace" || return ;;
    uninstalling) run_helm uninstall "$name" -n "$namespace" && renew || return ;;
  esac

  # Helm installs a chart's definitions but never upgrades them.
  if [[ -f $addon/definitions ]]; then
    run_helm show crds "$archive" | kube apply --server-side --force-conflicts --field-manager=kedger -f - && renew || return
  fi
  options=()
  if [[ -f $addon/kustomization ]]; then
    options=(--post-renderer patch --post-renderer-args "$addon")
    mv "$addon/kustomization" "$addon/kustomization.yaml"
  fi
  # Pods are not waited for: they may need nodes, or add-ons, that come later.
  run_helm upgrade --install "$name" "$archive" -n "$namespace" --create-namespace --values "$addon/values" \
    --reset-values --labels "$LABEL=$name" --history-max 5 --server-side=false \
    --timeout "$((STEP_SECONDS - 30))s" --hide-notes "${options[@]}" && return
  field "$addon/patch-errors" >&2
  return 1
}

remove_release() {
  local name=$1 namespace newest
  namespace=$(field "$WORK/status/$name.release")
  newest=$(revisions "$name" "$namespace" | tail -n 1) || return
  if [[ $newest == *" $name" ]]; then
    run_helm uninstall "$name" -n "$namespace" --timeout "$((STEP_SECONDS - 30))s" || return
  fi
  save "$name.release" ''
}

recorded() { field "$WORK/status/$1.objects" | tr ' ' '\n' | sort -u; }

# Deletes what the add-on created, but for those listed in a file, and those that hold data.
prune() {
  local name=$1 keep=$2 kind namespace object output
  while IFS=/ read -r kind namespace object; do
    case $kind in
      '' | Namespace. | PersistentVolume. | PersistentVolumeClaim. | CustomResourceDefinition.apiextensions.k8s.io) continue ;;
    esac
    renew || return
    # The label spares an object that another add-on, or anyone else, has made since.
    if output=$(kube delete "${kind%.}" -n "${namespace:-default}" -l "$LABEL=$name" --field-selector "metadata.name=$object" --wait=false 2>&1); then
      echo "$output"
    elif [[ $output != *"doesn't have a resource type"* ]]; then
      echo "$output" >&2
      return 1
    fi
  done < <(recorded "$name" | comm -23 - "$keep")
  save "$name.objects" "$(recorded "$name" | comm -12 - "$keep" | paste -sd ' ')"
}

# Applies one object and prints "<kind>.<group>/<namespace>/<name>". It is taken from the server's
# answer, which has one spelling whatever version or needless namespace the file gives.
apply_object() {
  kube apply --server-side --force-conflicts --field-manager=kedger -f "$1" \
    -o jsonpath='{.kind},{.apiVersion},{.metadata.namespace},{.metadata.name}' |
    awk -F , '{ sub(/\/?[^\/]*$/, "", $2); print $1 "." $2 "/" $3 "/" $4 }'
}

apply_objects() {
  local name=$1 addon=$WORK/wanted/$1 file existed object failed=
  csplit --quiet --elide-empty-files --digits 5 --prefix "$addon/object-" "$addon/objects" '/^---$/' '{*}' || return
  for file in "$addon"/object-*; do
    renew || return
    if ! existed=$(kube get -f "$file" --ignore-not-found -o name) || ! object=$(apply_object "$file"); then
      failed=yes
      continue
    fi
    echo "$object" | tee -a "$addon/applied"
    [[ -n $existed ]] || save "$name.objects" "$({ recorded "$name" && echo "$object"; } | sort -u | paste -sd ' ')" || return
  done
  # After a failure we do not know all that is still wanted.
  [[ -z $failed ]] && sort -o "$addon/applied" "$addon/applied" && prune "$name" "$addon/applied"
}

# Also removes an add-on, which is to want neither a release nor objects.
converge() {
  local name=$1 addon=$WORK/wanted/$1
  if [[ -f $addon/chart ]]; then
    install_release "$name" || return
  elif [[ -f $WORK/status/$name.release ]]; then
    remove_release "$name" || return
  fi
  if [[ -f $addon/objects ]]; then
    apply_objects "$name"
  else
    prune "$name" /dev/null
  fi
}

# What the status of an add-on reads when nothing is left to do.
goal() {
  [[ ! -d $WORK/wanted/$1 ]] || echo "installed $(sha256sum <"$WORK/wanted/$1/all" | cut -c -16)"
}

# Prints the add-ons to install, in the bundle's order, and then those to remove.
outstanding() {
  local name
  while read -r name; do
    [[ $(field "$WORK/status/$name") == "$(goal "$name")" ]] || echo "$name"
  done <"$WORK/order"
  find "$WORK/status" -type f -name '[a-z0-9]*' -printf '%f\n' | cut -d . -f 1 | sort -u | grep -vxFf "$WORK/order"
}

if ! unpack; then
  echo "$BUNDLE is incomplete, or of a format that this node does not know: nothing was changed" >&2
  exit 1
fi
BUNDLE_TIME=$(stat -c %Y "$BUNDLE")
read_status || exit
mapfile -t names < <(outstanding)
((${#names[@]})) || exit 0
if ! lock 2>"$WORK/errors"; then
  # To lose the race for the lock is no failure.
  grep -qE 'already exists|the object has been modified' "$WORK/errors" && exit 0
  cat "$WORK/errors" >&2
  exit 1
fi
make_post_renderer

# New add-ons count as unfinished from the start. A failed one keeps its message until it succeeds.
marks=()
for name in "${names[@]}"; do
  [[ $(field "$WORK/status/$name") == failed* ]] || marks+=("$name" installing)
done
save "${marks[@]}" || exit

failures=0
for name in "${names[@]}"; do
  echo "add-on $name"
  if converge "$name" </dev/null 2>"$WORK/errors"; then
    outcome=$(goal "$name")
  else
    outcome="failed $(grep -viE '^(warning|level=warn|pulled:|digest:)' "$WORK/errors" | sed "s|$WORK/wanted/||g" | tr -cs '[:graph:]' ' ' | cut -c -600)"
    failures=$((failures + 1))
  fi
  cat "$WORK/errors" >&2
  save "$name" "$outcome" || exit
done
lock_for=0 save && ((failures == 0))
