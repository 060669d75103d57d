#!/usr/bin/env bash
# A shop feeds a hub's CCD table through NATS, and the hub feeds three branches. `./dev three-tier` runs this.
# It needs spillway, nats-server and sqlite3 on PATH. Any of the databases could be a server's URL instead.
set -euo pipefail
folder=$(mktemp -d)
cd "$folder"
processes=()
trap 'kill "${processes[@]}" 2>/dev/null; wait; rm -rf "$folder"' EXIT

start() {
    "$@" 2>>log &
    processes+=($!)
}

await() {
    for _ in $(seq 600); do
        "$@" 2>/dev/null && return
        sleep 0.1
    done
    cat log >&2
    echo "three-tier: gave up waiting for: $*" >&2
    exit 1
}

sql() {
    sqlite3 -init /dev/null -cmd '.timeout 5000' "$@"
}

has_the_prices() {
    [[ $(sql "$1.db" 'SELECT * FROM price ORDER BY id') == "$(sql shop.db 'SELECT * FROM price ORDER BY id')" ]]
}

start nats-server --jetstream --addr 127.0.0.1 --port -1 --store_dir . --ports_file_dir .
await grep -q 'Server is ready' log
broker=$(grep -oh 'nats://[0-9.:]*' ./*.ports)

echo "Tier 1: the shop"
sql shop.db "PRAGMA journal_mode = wal; CREATE TABLE price(id integer PRIMARY KEY, item text, cents integer);
    INSERT INTO price VALUES (1, 'spade', 1900), (2, 'rake', 1400), (3, 'twine', 300)" >/dev/null

echo "Tier 2: a condensed, complete CCD table at the hub, fed through $broker"
spillway set add hub.db prices --source shop.db --via "$broker"
spillway member add hub.db prices price --type ccd

echo "Tier 3: the branches, which one Apply serves from the hub"
spillway source add hub.db price
spillway set add branches.db north --source hub.db --target north.db
spillway member add branches.db north price
for branch in south west; do
    spillway set clone branches.db north "$branch" --target "$branch.db"
done

start spillway capture shop.db
start spillway apply hub.db
start spillway apply branches.db
await has_the_prices north

echo "The shop changes a price, drops an item and adds one"
sql shop.db "UPDATE price SET cents = 2100 WHERE id = 1; DELETE FROM price WHERE id = 2;
    INSERT INTO price VALUES (4, 'trowel', 800)"
for branch in north south west; do
    await has_the_prices "$branch"
done

echo "The hub:"
sql -box hub.db 'SELECT ibmsnap_operation, id, item, cents FROM price ORDER BY id'
echo "Each branch:"
sql -box west.db 'SELECT * FROM price ORDER BY id'
