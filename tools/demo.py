"""Replicates a generated SQLite shop into a second file while orders are being written, and compares the two."""

from __future__ import annotations

import argparse
import random
import shlex
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

CUSTOMERS = 5_000
PRODUCTS = 400
PAST_ORDERS = 20_000
LIVE_ORDERS = 2_000
TABLES = ("customer", "product", "purchase", "purchase_line")
SCHEMA = """
    PRAGMA journal_mode = wal;
    PRAGMA synchronous = normal;
    CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT NOT NULL, city TEXT);
    CREATE TABLE product(id INTEGER PRIMARY KEY, name TEXT NOT NULL, cents INTEGER NOT NULL, stock INTEGER NOT NULL);
    CREATE TABLE purchase(id INTEGER PRIMARY KEY, customer INTEGER NOT NULL REFERENCES customer, placed TEXT NOT NULL);
    CREATE TABLE purchase_line(purchase INTEGER NOT NULL REFERENCES purchase,
                               product INTEGER NOT NULL REFERENCES product,
                               quantity INTEGER NOT NULL, PRIMARY KEY (purchase, product));
    CREATE INDEX purchase_by_customer ON purchase(customer);
"""


def place_order(shop: sqlite3.Connection, dice: random.Random) -> None:
    purchase = shop.execute("INSERT INTO purchase(customer, placed) VALUES (?, datetime())",
                            (dice.randrange(CUSTOMERS),)).lastrowid
    for product in dice.sample(range(PRODUCTS), dice.randint(1, 4)):
        quantity = dice.randint(1, 5)
        shop.execute("INSERT INTO purchase_line VALUES (?, ?, ?)", (purchase, product, quantity))
        shop.execute("UPDATE product SET stock = stock - ? WHERE id = ?", (quantity, product))


def generate(shop: sqlite3.Connection, dice: random.Random) -> None:
    cities = ("Accra", "Kraków", "Lima", "Osaka", "Tromsø", None)
    shop.executescript(SCHEMA)
    with shop:
        shop.executemany("INSERT INTO customer VALUES (?, ?, ?)",
                         ((number, f"Customer {number}", dice.choice(cities)) for number in range(CUSTOMERS)))
        shop.executemany("INSERT INTO product VALUES (?, ?, ?, 10000)",
                         ((number, f"Product {number}", dice.randint(99, 9999)) for number in range(PRODUCTS)))
        for _ in range(PAST_ORDERS):
            place_order(shop, dice)


def orders_in(path: Path) -> int:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True)) as database:
            return int(database.execute("SELECT count(*) FROM purchase").fetchone()[0])
    except sqlite3.OperationalError:
        return 0  # The file or its table has yet to be created.


def await_orders(replica: Path, count: int, sync: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + 60
    while orders_in(replica) < count:
        if sync.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"demo: {replica} did not reach {count:,} orders")
        time.sleep(0.02)


def trade(shop: sqlite3.Connection, replica: Path, dice: random.Random) -> None:
    for placed in range(1, LIVE_ORDERS + 1):
        with shop:
            place_order(shop, dice)
        time.sleep(0.002)  # Slow enough to watch.
        if placed % 400 == 0:
            print(f"   orders in the shop: {PAST_ORDERS + placed:,}   in the replica: {orders_in(replica):,}")


def compare(shop: sqlite3.Connection, replica: Path) -> bool:
    all_equal = True
    with closing(sqlite3.connect(replica)) as copy:
        for table in TABLES:
            wanted, found = (side.execute(f"SELECT * FROM {table} ORDER BY 1, 2").fetchall() for side in (shop, copy))
            print(f"   {table:<14} {len(wanted):>7,} rows   {'equal' if wanted == found else 'DIFFERENT'}")
            all_equal &= wanted == found
    return all_equal


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the spillway binary")
    parser.add_argument("folder", type=Path, help="where shop.db and replica.db are made, replacing earlier ones")
    arguments = parser.parse_args()
    source, replica = arguments.folder / "shop.db", arguments.folder / "replica.db"
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for database in (source, replica):
        for leftover in arguments.folder.glob(f"{database.name}*"):
            leftover.unlink()

    dice = random.Random(1)
    command = [arguments.program, "sync", str(source), str(replica)]
    with closing(sqlite3.connect(source, timeout=30)) as shop:
        print(f"\n1. Generating a shop with {PAST_ORDERS:,} orders in {source}")
        generate(shop, dice)
        print(f"\n2. Starting: {shlex.join(command)}", flush=True)
        with subprocess.Popen(command) as sync:
            try:
                await_orders(replica, PAST_ORDERS, sync)
                print(f"\n3. Writing {LIVE_ORDERS:,} more orders, one transaction each")
                trade(shop, replica, dice)
                await_orders(replica, PAST_ORDERS + LIVE_ORDERS, sync)
            finally:
                sync.terminate()
        print("\n4. Comparing every row")
        if not compare(shop, replica) or sync.returncode != 0:
            return 1

    print("\nBoth files are equal. For your own databases, each a SQLite file or a postgresql:// URL:\n")
    print(f"   {arguments.program} check SOURCE TARGET")
    print(f"   {arguments.program} sync SOURCE TARGET\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
