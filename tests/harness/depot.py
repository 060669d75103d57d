"""An application that writes, on any engine."""

from __future__ import annotations

import random
import threading
from contextlib import closing
from typing import Any

from .database import Database, numbers


class Depot:
    """Ships goods from shelves, in a thread, for the length of a `with` block.

    Each transaction moves a quantity from a keyed table to a keyless one, so a transaction that is torn, lost in
    part or applied twice changes the total.
    """

    SHELVES = 300
    TOTAL = SHELVES * 1_000_000

    def __init__(self, source: Database) -> None:
        self.source = source
        self.shipments = 0
        self._stop = threading.Event()
        self._failure: Exception | None = None
        source.execute("CREATE TABLE shelf(id integer PRIMARY KEY, stock integer NOT NULL);"
                       "CREATE TABLE shipment(shelf integer, quantity integer);"
                       f"INSERT INTO shelf SELECT n, 1000000 FROM {numbers(1, self.SHELVES)}")

    def __enter__(self) -> Depot:
        self._stop.clear()
        self._thread = threading.Thread(target=self._ship_until_stopped)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        if self._failure:
            raise AssertionError("a write by the application failed") from self._failure

    def _ship_until_stopped(self) -> None:
        try:
            with closing(self.source.connect()) as connection:
                while not self._stop.wait(0.004):
                    self._ship(connection.cursor())
        except Exception as failure:
            self._failure = failure

    def _ship(self, cursor: Any) -> None:
        dice = random.Random(self.shipments)
        shelf, quantity = dice.randint(1, self.SHELVES), dice.randint(1, 9)
        cursor.execute("BEGIN")
        cursor.execute(f"UPDATE shelf SET stock = stock - {quantity} WHERE id = {shelf}")
        cursor.execute(f"INSERT INTO shipment VALUES ({shelf}, {quantity})")
        cursor.execute("COMMIT")
        self.shipments += 1

    def ship(self, count: int) -> None:
        with closing(self.source.connect()) as connection:
            for _ in range(count):
                self._ship(connection.cursor())

    def ship_in_bulk(self, rounds: int) -> None:
        """Ships from every shelf so many times, in one transaction."""
        self.source.transaction("; ".join(
            ["UPDATE shelf SET stock = stock - 1; INSERT INTO shipment SELECT id, 1 FROM shelf"] * rounds))
        self.shipments += rounds * self.SHELVES

    def audit(self, target: Database) -> int:
        """Checks that the target shows only whole transactions, and returns how many."""
        (total, shipments), = target.query(
            "SELECT (SELECT sum(stock) FROM shelf) + coalesce(sum(quantity), 0), count(*) FROM shipment")
        assert total == self.TOTAL, "the target shows part of a transaction"
        return int(shipments)
