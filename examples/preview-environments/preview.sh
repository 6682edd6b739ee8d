#!/bin/sh
# One preview environment per pull request, all in one zone and one Postgres.
#
#   preview.sh up 42 10.0.0.42    # in the deploy job
#   preview.sh down 42            # when the pull request closes
#
# RECONCILER_DATABASE names the Postgres, and ETCD_URL the etcd behind CoreDNS.
set -eu
number=${2:-} address=${3:-0.0.0.0}

manifests() {
    sed -e "s/PULL_REQUEST/$number/g" -e "s/ADDRESS/$address/g" "$(dirname "$0")/preview.yaml.in"
}

# The owner scopes the rows, the lease and the marks, so jobs never touch or wait for one another.
case ${1:-}/$# in
up/3) manifests | reconciler apply -f - --owner "pr-$number" --yes ;;
down/2) manifests | reconciler destroy -f - --owner "pr-$number" --yes ;;
*) echo "usage: $0 up NUMBER ADDRESS | down NUMBER" >&2 && exit 2 ;;
esac
