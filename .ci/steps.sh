# What .ci/run and .ci/full share.

scratch=$(mktemp -d)
trap 'wait; rm -rf "$scratch"' EXIT

step() {
	echo "== ${SECONDS}s: $*"
	"$@"
}

# beside starts a command in the background. await waits for it, shows its output, and fails if it did.
beside() {
	"$@" >"$scratch/beside.log" 2>&1 &
	background=$!
}

await() {
	local status=0
	wait "$background" || status=$?
	cat "$scratch/beside.log"
	return $status
}
