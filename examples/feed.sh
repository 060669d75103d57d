#!/usr/bin/env bash
# Two systems write the logs in examples/feed, and Spillway keeps a SQLite file in step with them.
# It needs spillway and sqlite3 on PATH. The target could be a server's URL instead.
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cp -r "$(dirname "$0")/feed" "$folder/sales"
cd "$folder"

show() {
    echo "$1"
    sqlite3 -init /dev/null -box copy.db 'SELECT * FROM item ORDER BY 1, 2, 3'
}

spillway sync feed:sales copy.db --once
show "The two logs, merged:"

cat >>sales/batch.jsonl <<'LOG'
{"op": "delete", "unit": 2, "segment": "customer", "before": {"id": 1}}
{"op": "abend", "time": "2026-02-01T22:00:00Z"}
LOG
if spillway sync feed:sales copy.db --once; then
    echo "feed: the abend should have stopped the set" >&2
    exit 1
fi
show "After the batch job's abend:"

cat >>sales/batch.jsonl <<'LOG'
{"op": "backout"}
{"op": "delete", "unit": 3, "segment": "customer", "before": {"id": 2}}
{"op": "commit", "unit": 3, "time": "2026-02-01T23:00:00Z"}
LOG
spillway sync feed:sales copy.db --once
show "After the backout, and a job that deletes customer 2:"
