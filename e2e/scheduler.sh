# shellcheck shell=bash
# What the checks of deploy/ share: a scratch folder, the binary, and a simulated server on loopback.
set -euo pipefail
repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d)
daemons=()
# Last started, first stopped: a daemon may hang without the one that it rests on.
trap 'for pid in "${daemons[@]}"; do kill "$pid" && wait "$pid" || true; done; rm -rf "$work"' EXIT

daemon() {
	"$@" >"$work/$(basename "$1").log" 2>&1 &
	daemons=("$!" "${daemons[@]}")
}

await() {
	for _ in $(seq 240); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.5
	done
	echo "gave up waiting for: $*" >&2
	tail -n 15 "$work"/*.log >&2
	exit 1
}

free_port() { python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }

# same_arrivals RUN FLAG... fails unless a merged run made the requests of an unsharded one.
same_arrivals() {
	loadtest --url "$url" --quiet --out "$work/whole" "${@:2}" >/dev/null
	python3 - "$1" "$work/whole" <<-'END'
		import json, sys
		def read(run): return sorted((r["seq"], r["due_ms"], r["outcome"]) for r in map(json.loads, open(run + "/requests.jsonl")))
		merged, whole = map(read, sys.argv[1:])
		assert len(merged) == len(whole) > 0, (len(merged), len(whole))
		assert all(m[2] == "ok" and abs(m[1] - merged[0][1] - w[1] + whole[0][1]) < 1e-3 for m, w in zip(merged, whole))
		print(f"the shards made the {len(whole)} arrivals of the unsharded run")
	END
}

go build -C "$repo" -o "$work/bin/" ./cmd/loadtest
export PATH=$work/bin:$PATH
cd "$work"
daemon loadtest serve --listen 127.0.0.1:0 --slots 256 --step 10ms --per-sequence 0
await grep -q http loadtest.log
url=$(grep -o 'http.*' loadtest.log)
