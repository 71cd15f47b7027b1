#!/bin/bash
# Runs everyday commands with the client named, and prints all that it says. It ends at the first surprise.
set -euo pipefail
client=$1
exec 2>&1

k() { "$client" --namespace "$client" "$@"; }
ok() { echo "\$ $*" && k "$@"; }
no() {
    echo "\$ $*"
    if k "$@"; then echo "that should have failed" && exit 1; fi
}
# network NAME [METADATA [SPEC]]
network() {
    echo "{\"apiVersion\": \"agent-install.openshift.io/v1beta1\", \"kind\": \"NMStateConfig\",
        \"metadata\": {\"name\": \"$1\" ${2-}}, \"spec\": {\"config\": {\"interfaces\": []} ${3-}}}"
}
# until_it_says TEXT FILE
until_it_says() { until grep -qs "$1" "$2"; do sleep 0.1; done; }

no create -f - < <(network a)
ok create namespace "$client"
no create namespace "$client"
ok get namespace "$client"
ok get nmstateconfigs

# Writing
for name in a b c d; do ok apply -f - < <(network $name); done
ok apply -f - < <(network a)
ok apply -f - < <(network a ', "labels": {"rack": "4"}')
no create -f - < <(network a)
ok label nmstateconfig b rack=5
no label nmstateconfig b rack=6
ok label nmstateconfig b rack=6 --overwrite
no label nmstateconfig b 'rack=row 4' --overwrite
ok annotate nmstateconfig b why=because
ok patch nmstateconfig c --type merge -p '{"spec": {"config": {"mtu": 9000}}}'
ok patch nmstateconfig c --type merge -p '{"spec": {"config": {"mtu": 9000}}}'
ok patch nmstateconfig c --type json -p '[{"op": "replace", "path": "/spec/config/mtu", "value": 1400}]'
no patch nmstateconfig c -p '{"spec": {}}'
no patch nmstateconfig z --type merge -p '{"spec": {}}'
KUBE_EDITOR='sed -i s/1400/1500/' ok edit nmstateconfig c
k get nmstateconfig c -o json >c.json
ok replace -f - < <(sed s/1500/1280/ c.json)
no replace -f - <c.json
ok get nmstateconfig c -o 'jsonpath={.metadata.generation} {.spec.config}{"\n"}'

# Dry runs, and what the schema refuses
ok create --dry-run=server -f - < <(network dry)
ok delete nmstateconfig a --dry-run=server
no get nmstateconfig dry
no create --validate=strict -f - < <(network e '' ', "colour": "red"')
ok create --validate=warn --dry-run=server -f - < <(network e '' ', "colour": "red"')
no create -f - < <(network e '' ', "interfaces": "eth0"')
no create -f - < <(network Capital)
no create -f - <<<'{"apiVersion": "muster.internal/v1", "kind": "InstallProfile", "metadata": {"name": "a"}, "spec": {}}'

# Reading
ok get nmstateconfigs --show-labels
ok get nmstateconfigs --chunk-size 3 -o name
ok get nmstateconfigs -l 'rack in (4, 5)' -o name
ok get nmstateconfigs -l '!rack' -o name
ok get nmstateconfigs --field-selector metadata.name!=a -o name
no get nmstateconfigs --field-selector spec.config=a
ok get nmstateconfig b -o yaml
ok get nmstateconfig a -o json
ok get nmstateconfigs -o custom-columns=NAME:.metadata.name,RACK:.metadata.labels.rack --sort-by .metadata.name
ok describe nmstateconfig b
ok explain agent.spec.installation_disk_id
ok explain infraenv.spec.enrolmentTokens
ok api-resources --api-group agent-install.openshift.io

# Objects that the service acts on
ok create -f - <<<'{"apiVersion": "agent-install.openshift.io/v1beta1", "kind": "Agent", "metadata": {"name": "a"}, "spec": {}}'
ok wait agent/a --for condition=SpecSynced --timeout 10m
no patch agent a --type merge -p '{"spec": {"role": "boss"}}'
no patch agent a --type merge -p '{"spec": {"installGeneration": 0}}'
ok patch agent a --type merge -p '{"spec": {"approved": true, "role": "worker", "hostname": "one"}}'
ok wait agent/a --for 'jsonpath={.status.role}=worker' --timeout 10m
ok get agents -o wide
until k get events 2>&1 | grep -q Approved; do sleep 0.1; done
ok get events --field-selector reason=Approved,involvedObject.name=a
ok create -f - <<<'{"apiVersion": "agent-install.openshift.io/v1beta1", "kind": "InfraEnv", "metadata": {"name": "a"}, "spec": {}}'
ok wait infraenv/a --for condition=ImageCreated --timeout 10m
no patch infraenv a --type merge -p '{"spec": {"enrolmentTokens": [{"name": "a"}, {"name": "a"}]}}'
no patch infraenv a --type merge -p '{"spec": {"enrolmentTokens": [{"name": "a", "expires": "soon"}]}}'

# Scaling
ok create -f - <<<'{"apiVersion": "muster.internal/v1", "kind": "NodePool", "metadata": {"name": "a"},
    "spec": {"clusterName": "none", "installProfileRef": {"name": "none"}}}'
ok wait nodepool/a --for condition=Ready=false --timeout 10m
ok scale nodepool a --replicas 2
no scale nodepool a --replicas 3 --current-replicas 1
no scale nodepool a --replicas 5001
no scale agent a --replicas 1
ok get nodepools
ok get nodepool a --subresource scale -o 'jsonpath={.spec} {.status}{"\n"}'

# Secrets
ok create secret generic s --from-literal a=b
ok patch secret s -p '{"stringData": {"c": "d"}}'
ok get secrets
ok get secret s -o yaml
ok describe secret s
ok patch secret s -p '{"immutable": true}'
no patch secret s -p '{"stringData": {"c": "e"}}'

# Watching, and resuming
"$client" -n "$client" get nmstateconfigs -l rack --watch --output-watch-events -o 'jsonpath={.type} {.object.metadata.name}{"\n"}' >watched &
until_it_says 'ADDED b' watched
since=$(k get nmstateconfig c -o 'jsonpath={.metadata.resourceVersion}')
ok label nmstateconfig d rack=7
ok annotate nmstateconfig d why=not
ok label nmstateconfig d rack-
until_it_says 'DELETED d' watched
kill $!
cat watched
k get --raw "/apis/agent-install.openshift.io/v1beta1/namespaces/$client/nmstateconfigs?watch=1&timeoutSeconds=3&resourceVersion=$since" |
    grep -o '^{"type":"[A-Z]*"'

# Server-side apply
# by MANAGER METADATA SPEC [FLAG...]
by() {
    echo "\$ $1 applies $2 $3 ${*:4}"
    k apply --server-side --field-manager "$1" "${@:4}" -f - <<<"{\"apiVersion\": \"agent-install.openshift.io/v1beta1\",
        \"kind\": \"InfraEnv\", \"metadata\": {\"name\": \"shared\" $2}, \"spec\": {$3}}" || echo refused
    k get infraenv shared --ignore-not-found --show-managed-fields -o json | python3 -c '
import json, sys
it = json.loads(sys.stdin.read() or "{}")
meta = it.get("metadata", {})
print(meta.get("generation"), meta.get("labels"), meta.get("finalizers"), it.get("spec"))
for entry in sorted(meta.get("managedFields", []), key=lambda entry: entry["manager"]):
    if not entry["manager"].startswith(("muster", "unknown")):
        print(entry["manager"], entry["operation"], json.dumps(entry["fieldsV1"], sort_keys=True))'
}
by git '' '"kernelArguments": []' --dry-run=server
by git ', "labels": {"a": "1"}' '"additionalNTPSources": ["a", "b"], "enrolmentTokens": [{"name": "a"}], "agentLabels": {"x": "1"}'
by git ', "labels": {"a": "1"}' '"additionalNTPSources": ["a", "b"], "enrolmentTokens": [{"name": "a"}], "agentLabels": {"x": "1"}'
by ops ', "labels": {"a": "2"}' ''
by ops ', "labels": {"a": "2"}' '"additionalNTPSources": ["a"]'
by ops ', "labels": {"a": "1", "b": "1"}, "finalizers": ["example.test/a"]' '"enrolmentTokens": [{"name": "b"}], "agentLabels": {"y": "1"}'
by git '' '"additionalNTPSources": ["c"], "enrolmentTokens": [{"name": "c"}, {"name": "a", "expires": "2040-01-01T00:00:00Z"}]'
by ops '' '"enrolmentTokens": [{"name": "a", "expires": "2041-01-01T00:00:00Z"}]'
by ops '' '"enrolmentTokens": [{"name": "a", "expires": "2041-01-01T00:00:00Z"}]' --force-conflicts
ok patch infraenv shared --type merge -p '{"spec": {"additionalNTPSources": ["d"], "proxy": {"noProxy": "a"}}}'
by git '' '"additionalNTPSources": ["c"]'
by git '' '"proxy": {"httpProxy": "http://127.0.0.1:9"}'
by git '' '"cpuArchitecture": "x86_64", "enrolmentTokens": [{"name": "a", "expires": "soon"}]' --force-conflicts
by git '' ''
ok delete infraenv shared
ok apply -f - < <(network moved ', "labels": {"old": "1", "kept": "1"}')
ok apply --server-side -f - < <(network moved ', "labels": {"kept": "2"}')
ok get nmstateconfig moved --show-labels
ok delete nmstateconfig moved
no apply --server-side -f - <<<'{"apiVersion": "muster.internal/v1", "kind": "NodePool", "metadata": {"name": "a"}, "spec": {"replicas": 3}}'
ok apply --server-side -f - <<<'{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "t"}, "data": {"a": "Yg==", "c": "ZA=="}}'
ok apply --server-side -f - <<<'{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "t"}, "data": {"a": "Yg=="}}'
ok get secret t -o yaml --show-managed-fields
ok delete secret t

# Finalizers and owners
ok patch nmstateconfig a --type merge -p '{"metadata": {"finalizers": ["example.test/hold"]}}'
ok delete nmstateconfig a --wait=false
ok get nmstateconfig a -o 'jsonpath={.metadata.deletionTimestamp} {.metadata.generation}{"\n"}'
no patch nmstateconfig a --type merge -p '{"metadata": {"finalizers": ["example.test/hold", "example.test/more"]}}'
ok patch nmstateconfig a --type merge -p '{"metadata": {"finalizers": null}}'
no get nmstateconfig a
ok delete infraenv a --cascade=foreground
no get secret a-muster-enrolment
ok delete nmstateconfigs --all
no delete nmstateconfig a
ok delete namespace "$client"
ok get agents,secrets
echo "the end of the suite"
