#!/bin/bash
# Whether real new connections load hwc, and whether every way of dropping the extension
# takes its preload entry along.  Run by scripts/run-tests, against a server of its own.
set -euo pipefail
# shellcheck source=test/support/expect.sh
source "$(dirname "$0")/../support/expect.sh"

export PGDATABASE=$'odd "db\' \\ é'
createdb "$PGDATABASE"

# Each call is a new connection, and each argument a transaction.
sql() {
	psql -XqAt -v ON_ERROR_STOP=1 "${@/#/--command=}"
}

quietly() {
	local output

	output=$(sql "$@" 2>&1) || { echo "$output" && return 1; }
}

# A connection that starts without hwc, as one opened before hwc_enable() did.
unloaded() {
	PGOPTIONS='-c session_preload_libraries=' "$@"
}

libraries="SELECT string_agg(name, ' ' ORDER BY name) FROM (VALUES ('auto_explain', 'log_analyze'),
	('hwc', 'enable')) v (name, setting) WHERE name || '.' || setting IN (SELECT name FROM pg_settings)"
stored='SELECT setconfig FROM pg_db_role_setting'
status="SELECT detail FROM hwc_status() WHERE name = 'loaded for new connections'"
remedy=${status/detail/remedy}

set_cluster_libraries() {
	local loaded_at='SELECT pg_conf_load_time()' before

	before=$(sql "$loaded_at")
	quietly "ALTER SYSTEM SET session_preload_libraries = $1" 'SELECT pg_reload_conf()'
	while [[ $(sql "$loaded_at") == "$before" ]]; do sleep 0.05; done
}

expect 'CREATE EXTENSION loads hwc and advises' '*not in new ones*SELECT hwc_enable();?hwc' \
	"$(sql 'CREATE EXTENSION hwc' "$libraries" 2>&1)"
expect 'a new connection lacks hwc' '' "$(sql "$libraries")"
expect 'the status says so' 'no: *' "$(sql "$status")"
expect 'DROP SCHEMA does not load a disabled hwc' '' \
	"$(sql 'CREATE SCHEMA other' 'DROP SCHEMA other' "$libraries")"
expect 'hwc_enable() shows the way back in' "*PGOPTIONS='-c session_preload_libraries='*" \
	"$(sql 'SELECT hwc_enable()' 2>&1)"
expect 'a new connection has hwc' hwc "$(sql "$libraries")"
expect 'from its start' '*since the connection began' \
	"$(sql "SELECT detail FROM hwc_status() WHERE name = 'this connection'")"
expect 'the way back in works' '' "$(unloaded sql "$libraries")"
expect 'other databases are as before' '' "$(PGDATABASE=postgres sql "$libraries")"
quietly 'SELECT hwc_disable()'
expect 'hwc_disable() undoes it' '' "$(sql "$libraries" "$stored")"

quietly 'CREATE ROLE "own list" LOGIN' 'ALTER ROLE "own list" SET session_preload_libraries = auto_explain'
expect 'hwc_enable() warns of a role' '*WARNING*role "own list" has its own*' \
	"$(sql 'SELECT hwc_enable()' 2>&1)"
expect 'which does lack hwc, and is told' $'auto_explain\nno: *' \
	"$(PGUSER='own list' sql "$libraries" "$status")"
quietly "$(sql "$remedy")"
expect 'until the remedy is run' 'auto_explain hwc' "$(PGUSER='own list' sql "$libraries")"
expect 'hwc_disable() warns of the role' 'WARNING*still load hwc*' "$(sql 'SELECT hwc_disable()' 2>&1)"
unloaded quietly 'DROP EXTENSION hwc'
expect 'dropping cleans its list' auto_explain "$(PGUSER='own list' sql "$libraries")"
quietly 'DROP ROLE "own list"' 'CREATE ROLE installer SUPERUSER' 'CREATE ROLE schema_owner'

set_cluster_libraries auto_explain
for connection in loaded unloaded; do
	for drop in 'DROP EXTENSION hwc' 'DROP EXTENSION hwc CASCADE' 'DROP OWNED BY installer' \
		'SET ROLE schema_owner; DROP SCHEMA "a b" CASCADE' \
		'SET session_replication_role = replica; DROP EXTENSION hwc'; do
		quietly 'CREATE SCHEMA IF NOT EXISTS "a b" AUTHORIZATION schema_owner' 'SET ROLE installer' \
			'CREATE EXTENSION hwc SCHEMA "a b"'
		run=(quietly)
		[[ $connection == loaded ]] || run=(unloaded quietly)
		"${run[@]}" 'SELECT "a b".hwc_enable()'
		"${run[@]}" "BEGIN; $drop; ROLLBACK"
		expect "the cluster's entry is kept, and a rollback keeps hwc's" 'auto_explain hwc' \
			"$(sql "$libraries")"
		"${run[@]}" "$drop"
		expect "$drop ($connection)" auto_explain "$(sql "$libraries" "$stored")"
	done
done

expect 'the advice names the schema' '*SELECT "a b".hwc_enable();' \
	"$(sql 'CREATE EXTENSION hwc SCHEMA "a b"' 2>&1)"
quietly 'ALTER EXTENSION hwc SET SCHEMA public'
set_cluster_libraries hwc
expect "the cluster's list counts" 'yes, *' "$(sql "$status")"
expect 'hwc_disable() admits that it cannot undo that' 'WARNING*still load hwc*' \
	"$(sql 'SELECT hwc_disable()' 2>&1)"
set_cluster_libraries DEFAULT

# The server is a private copy, so its library may be moved away.
library=$(sql "SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'")/hwc.so
quietly 'SELECT hwc_enable()'
mv "$library" "$library.away"
expect 'the extension can be dropped without its library' 'WARNING*library is missing*gone' \
	"$(unloaded sql 'DROP EXTENSION hwc' '\echo gone' 2>&1)"
mv "$library.away" "$library"

# Containers usually pass their settings on the server's command line.
"$(dirname "$0")/../../scripts/cluster" restart "$PGHOST" -o --session-preload-libraries=auto_explain
quietly 'CREATE EXTENSION hwc' 'SELECT hwc_disable()'
unloaded quietly 'SELECT hwc_enable()'
expect "the command line's entry is kept" 'auto_explain hwc' "$(sql "$libraries")"
