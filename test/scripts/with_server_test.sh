#!/bin/bash
# Every other test relies on scripts/with-server to report a failure or a crash.
# shellcheck disable=SC2016 # the inner shells expand these
set -euo pipefail
# shellcheck source=test/support/expect.sh
source "$(dirname "$0")/../support/expect.sh"

with_server() {
	"$(dirname "$0")/../../scripts/with-server" "$@" 2>&1 || echo "status $?"
}

output=$(PGSERVICE=none with_server -c "cluster_name=it's a \\" bash -c '
	echo "$PGHOST"
	psql -XAt -c "SHOW cluster_name" -c "SHOW listen_addresses" -c "SHOW server_encoding"
	exit 7')
expect 'settings and the exit status pass through' $'/*\nit\'s a \\\\\n\nUTF8\nstatus 7' "$output"
socket_directory=${output%%$'\n'*}
expect 'nothing is left behind' '' "$(compgen -G "${socket_directory%/*}")"

expect 'a crash fails a command that succeeds' '*a server process crashed?status 1' \
	"$(with_server bash -c 'psql -X <<<"SELECT pg_backend_pid() AS pid \gset
		\setenv BACKEND :pid
		\! kill -KILL \$BACKEND
		SELECT 1;" || true')"
