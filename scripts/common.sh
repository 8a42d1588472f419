# shellcheck shell=bash
# What the scripts share.  Sourced, never run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # for the scripts that source this file
readonly root

# A calling make's flags and job server are not meant for the builds started here.
unset MAKEFLAGS MAKELEVEL MFLAGS

die() {
	echo "${0##*/}: $*" >&2
	exit 2
}

# Prints the comment that opens the calling script.
usage() {
	sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

# major_of PG_CONFIG
major_of() {
	"$1" --version 2>/dev/null | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'
}

is_supported() {
	[[ $1 =~ ^1[5-9]$ ]]
}

# is_complete PG_CONFIG: whether it has a supported server, with headers and PGXS.
is_complete() {
	is_supported "$(major_of "$1")" && [[ -x $("$1" --bindir)/postgres && -f $("$1" --pgxs) &&
		-f $("$1" --includedir-server)/postgres.h ]]
}

# Prints $PG_CONFIG, or else the pg_config on PATH, or else Debian's newest: the first usable one.
find_pg_config() {
	local candidate candidates=(pg_config /usr/lib/postgresql/{19,18,17,16,15}/bin/pg_config)

	[[ -z ${PG_CONFIG:-} ]] || candidates=("$PG_CONFIG")
	for candidate in "${candidates[@]}"; do
		if is_complete "$candidate"; then
			realpath -s "$(command -v "$candidate")"
			return
		fi
	done
	return 1
}

# Sets and exports PG_CONFIG, or ends the script.
require_pg_config() {
	local found

	found=$(find_pg_config) || die "${PG_CONFIG:-pg_config} does not lead to a PostgreSQL 15 to 19" \
		"server with its headers: run scripts/install-packages, or set PG_CONFIG"
	export PG_CONFIG=$found
}

# Where $PG_CONFIG's objects go.  A build with other flags names an HWC_VARIANT to keep its own.
build_directory() {
	echo "$root/build/$(major_of "$PG_CONFIG")${HWC_VARIANT:+-$HWC_VARIANT}"
}

# The release, as META.json gives it.
release_version() {
	sed -n 's/^  "version": "\(.*\)",$/\1/p' "$root/META.json"
}

# conda_create DIRECTORY PACKAGE...
conda_create() {
	local conda

	conda=$(type -P micromamba mamba conda | sed -n 1p) || true
	[[ -n $conda ]] || die "micromamba, mamba or conda is needed to install ${*:2} from conda-forge"
	"$conda" create -y -q -p "$1" --override-channels -c conda-forge "${@:2}" >&2
}

# check NAME COMMAND...: runs one check and prints its verdict, and its output if it failed.
# The verdicts are counted in a file, so that checks run by child scripts add to the total.
check() {
	local name=$1 start=$SECONDS verdict=ok output

	shift
	output=$("$@" 2>&1 </dev/null) || verdict=FAILED
	printf '%-7s %-48s %3d s\n' "$verdict" "$name" $((SECONDS - start))
	if [[ $verdict == ok ]]; then
		grep -i '^\W*skip' <<<"$output" || true
	else
		echo "$output"
	fi | sed 's/^/        /'
	echo "$verdict $name" >>"$HWC_VERDICTS"
}

# check_group NAME COMMAND...: runs a script that calls check, and counts it if it breaks down.
check_group() {
	local name=$1 before

	shift
	before=$(count_verdicts FAILED)
	"$@" || (($(count_verdicts FAILED) > before)) || check "$name" false
}

count_verdicts() {
	grep -c "^$1 " "$HWC_VERDICTS" || true
}

# Brackets a script's checks.  Only the outermost script prints the failed ones again, and the
# totals.
begin_checks() {
	[[ -z ${HWC_VERDICTS:-} ]] || return 0
	HWC_VERDICTS=$(mktemp)
	export HWC_VERDICTS
	trap 'rm -f "$HWC_VERDICTS"' EXIT
	prints_totals=true
}

end_checks() {
	"${prints_totals:-false}" || return 0
	grep '^FAILED ' "$HWC_VERDICTS" || true
	echo "$(count_verdicts ok) passed, $(count_verdicts FAILED) failed"
	(($(count_verdicts ok) > 0 && $(count_verdicts FAILED) == 0))
}

# run_remote_tests_in_guest [NAME=VALUE]... COMMAND...
# Under scripts/with-server.  The clusters are made out here, since the guest is slow.
run_remote_tests_in_guest() {
	local clusters=${HWC_SERVER_LOG%/*/*}/clusters

	mkdir "$clusters"
	test/remote/remote_test.py --prepare "$clusters"
	RDMA_VM_TIMEOUT=${RDMA_VM_TIMEOUT:-1200} scripts/rdma-vm env HWC_TEST_CLUSTERS="$clusters" \
		HWC_SERVER_LOG="$HWC_SERVER_LOG" PYTHONPATH="$PYTHONPATH" "$@"
}
