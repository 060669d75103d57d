"""Tables and traffic that many tests share. All of it is valid on every engine."""

import random
import threading
from contextlib import closing

from tests.harness.database import numbers

BIRD_TABLE = "CREATE TABLE bird(id integer PRIMARY KEY, name text, seen integer)"
BIRD_ROWS = "INSERT INTO bird VALUES (1, 'wren', 10), (2, 'heron', 20), (3, 'swift', 30)"
BIRDS = f"{BIRD_TABLE}; {BIRD_ROWS}"
BIRD_CHANGES = ("INSERT INTO bird VALUES (4, 'rook', 40); UPDATE bird SET seen = 11 WHERE id = 1;"
                "DELETE FROM bird WHERE id = 2")
TREES = "CREATE TABLE tree(id integer PRIMARY KEY, name text); INSERT INTO tree VALUES (1, 'alder'), (2, 'yew')"


def forbid_equal_names(database):
    database.execute(f"CREATE UNIQUE INDEX one_of_each ON bird(name{'(20)' if database.engine == 'mysql' else ''})")


def allow_equal_names(database):
    database.execute(f"DROP INDEX one_of_each{' ON bird' if database.engine == 'mysql' else ''}")


def bulky_table(name, rows):
    """A table of about 200 bytes a row, to keep a load with a limited rate busy."""
    return (f"CREATE TABLE {name}(id integer PRIMARY KEY, filler text);"
            f"INSERT INTO {name} SELECT n, n || '{'.' * 190}' FROM {numbers(1, rows)}")


class Depot:
    """Ships goods from shelves, in a thread, for the length of a `with` block.

    Each transaction moves a quantity from a keyed table to a keyless one, so a transaction that is torn, lost in
    part or applied twice changes the total.
    """

    SHELVES = 300
    TOTAL = SHELVES * 1_000_000

    def __init__(self, source):
        self.source = source
        self.shipments = 0
        self._stop = threading.Event()
        self._failure = None
        source.execute("CREATE TABLE shelf(id integer PRIMARY KEY, stock integer NOT NULL);"
                       "CREATE TABLE shipment(shelf integer, quantity integer);"
                       f"INSERT INTO shelf SELECT n, 1000000 FROM {numbers(1, self.SHELVES)}")

    def __enter__(self):
        self._stop.clear()
        self._thread = threading.Thread(target=self._ship_until_stopped)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        if self._failure:
            raise AssertionError("a write by the application failed") from self._failure

    def _ship_until_stopped(self):
        try:
            with closing(self.source.connect()) as connection:
                while not self._stop.wait(0.004):
                    self._ship(connection.cursor())
        except Exception as failure:
            self._failure = failure

    def _ship(self, cursor):
        dice = random.Random(self.shipments)
        shelf, quantity = dice.randint(1, self.SHELVES), dice.randint(1, 9)
        cursor.execute("BEGIN")
        cursor.execute(f"UPDATE shelf SET stock = stock - {quantity} WHERE id = {shelf}")
        cursor.execute(f"INSERT INTO shipment VALUES ({shelf}, {quantity})")
        cursor.execute("COMMIT")
        self.shipments += 1

    def ship(self, count):
        with closing(self.source.connect()) as connection:
            for _ in range(count):
                self._ship(connection.cursor())

    def ship_in_bulk(self, rounds):
        """Ships from every shelf so many times, in one transaction."""
        self.source.transaction("; ".join(
            ["UPDATE shelf SET stock = stock - 1; INSERT INTO shipment SELECT id, 1 FROM shelf"] * rounds))
        self.shipments += rounds * self.SHELVES

    def audit(self, target):
        """Checks that the target shows only whole transactions, and returns how many."""
        (total, shipments), = target.query(
            "SELECT (SELECT sum(stock) FROM shelf) + coalesce(sum(quantity), 0), count(*) FROM shipment")
        assert total == self.TOTAL, "the target shows part of a transaction"
        return shipments
