# shellcheck shell=bash
# Sourced by the shell tests.

: "${HWC_SERVER_LOG:?run this test through scripts/with-server}"

# expect WHAT PATTERN ACTUAL
expect() {
	# shellcheck disable=SC2053 # a pattern is meant
	[[ $3 == $2 ]] || { echo "$1: expected '$2', got '$3'" && exit 1; }
	echo "ok: $1"
}
