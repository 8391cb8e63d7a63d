# Makes the realm follow the files in /clients. What does not bear $MARK is somebody else's, and is left alone.
# Exit code 3 is final. Any other failure is tried again, since Keycloak or its database may be restarting.
set -euo pipefail
shopt -s nullglob
kcadm() { /opt/keycloak/bin/kcadm.sh "$@" --config /tmp/kcadm.config; }
admin() { kcadm "$@" -r "$REALM"; }
list() { admin get "$@" --format csv --noquotes; }
taken() {
  echo "Keycloak has $1 that the stack did not create. Delete it there, or choose another name." >&2
  exit 3
}
answers() (
  exec 3<>"/dev/tcp/$HOST/8080" && printf 'GET /realms/master HTTP/1.0\r\nHost: keycloak\r\n\r\n' >&3 &&
    read -r -t 30 _ code _ <&3 && [ "$code" = 200 ]
)
until answers 2>/dev/null; do sleep 2; done
if ! said=$(kcadm config credentials --server "http://$HOST:8080" --realm master --user "$ADMIN" 2>&1); then
  echo "$said" >&2
  [[ $said == *invalid_grant* ]] || exit 1
  echo "Keycloak refuses the password of $ADMIN. If it has been changed, set keycloak.admin_password." >&2
  exit 3
fi

# The key comes before the clients whose tokens it is to sign. Keycloak ignores an update of a key, so each has a name.
for file in /clients/*.key; do
  prefix=${file##*/} && prefix=${prefix%.key}
  [[ $(<"$file") =~ \"name\":\ \"([^\"]+) ]] && wanted=${BASH_REMATCH[1]}
  listed=$(list components -q type=org.keycloak.keys.KeyProvider --fields id,name)
  [[ $listed$'\n' == *,"$wanted"$'\n'* ]] || admin create components --file "$file"
  while IFS=, read -r id name; do
    [[ $name != "$prefix"-key-* || $name == "$wanted" ]] || admin delete "components/$id"
  done <<<"$listed"
done

# An update keeps a client's service account, and so its `sub`.
listed=$(list clients --fields id,clientId,description)
declare -A ids ours
while IFS=, read -r id name description; do
  [ -z "$name" ] || ids[$name]=$id
  [ "$description" != "$MARK" ] || ours[$name]=$id
done <<<"$listed"
for name in "${!ours[@]}"; do
  [ -e "/clients/$name.json" ] || admin delete "clients/${ours[$name]}"
done
for file in /clients/*.json; do
  name=${file##*/} && name=${name%.json}
  if [ -z "${ids[$name]:-}" ]; then
    admin create clients --file "$file"
  elif [ -n "${ours[$name]:-}" ]; then
    admin update "clients/${ids[$name]}" --file "$file"
  elif [ "$name" = "$IMPORTED" ]; then
    printf '{"secret": "%s", "attributes": %s}' "$IMPORTED_SECRET" "$IMPORTED_ATTRIBUTES" |
      admin update "clients/${ids[$name]}" --merge --file -
  else
    taken "a client $name"
  fi
done

# An identity provider is updated in place, since deleting it would unlink its people's accounts.
providers=identity-provider/instances
listed=$(list $providers --fields 'alias,internalId,config(description)')
declare -A provider_ids our_providers
while IFS=, read -r name id description; do
  [ -z "$name" ] || provider_ids[$name]=$id
  [ "$description" != "$MARK" ] || our_providers[$name]=$id
done <<<"$listed"
for name in "${!our_providers[@]}"; do
  [ -e "/clients/$name.provider" ] || admin delete "$providers/$name"
done
for file in /clients/*.provider; do
  name=${file##*/} && name=${name%.provider}
  [ "${provider_ids[$name]:-}" = "${our_providers[$name]:-}" ] || taken "an identity provider $name"
  if ! found=$(admin create identity-provider/import-config --file "/clients/$name.discovery" --output); then
    echo "Keycloak cannot read the OIDC configuration of the identity provider $name." \
      "Check its issuer and ca_certificate, and that Keycloak's pod can reach it." >&2
    exit 1
  fi
  # The file opens with its config. The endpoints go in before our own keys, which then win.
  wanted=$(<"$file") && wanted="{\"config\": ${found%\}*}, ${wanted#*\{*\{}"
  if [ -z "${our_providers[$name]:-}" ]; then
    printf %s "$wanted" | admin create $providers --file -
  else
    printf %s "$wanted" | admin update "$providers/$name" --file - --no-merge --set "internalId=${our_providers[$name]}"
  fi
  mappers=$(list "$providers/$name/mappers" --fields name,id)
  if [[ $'\n'$mappers =~ $'\n'groups,([-0-9a-f]+) ]]; then
    admin update "$providers/$name/mappers/${BASH_REMATCH[1]}" --merge --file "/clients/$name.mapper"
  else
    admin create "$providers/$name/mappers" --file "/clients/$name.mapper"
  fi
done
