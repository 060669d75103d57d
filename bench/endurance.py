"""Whether a process that runs for long, and keeps losing its connections, grows."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack

from tests.harness import mysql
from tests.harness.database import Database
from tests.harness.depot import Depot
from tests.harness.nats import Broker
from tests.harness.pair import Pair
from tests.harness.relay import Relay
from tests.harness.sqlite import SQLite

from .figures import MEGABYTE, Figure
from .meters import open_descriptors, resident_bytes
from .rig import Rig

SECONDS_BETWEEN_CUTS = 6  # The pause before a retry grows to five.


def endurance(rig: Rig) -> Iterator[Figure]:
    """Memory and descriptors of three syncs under steady writes, cut off from their servers every six seconds."""
    seconds = rig.scaled(240)
    with ExitStack() as stack:
        postgresql_source, postgresql_target = stack.enter_context(rig.databases())
        mariadb, broker = stack.enter_context(mysql.Server()), stack.enter_context(Broker())
        relays = [stack.enter_context(Relay(port))
                  for port in (rig.source_server.port, rig.target_server.port, mariadb.port, broker.port)]
        program = stack.enter_context(rig.workspace())

        def relayed(url: str) -> str:
            return next((relay.url_for(url) for relay in relays if f":{relay.server_port}" in url), url)

        files: list[Database] = [SQLite(program.folder / name) for name in ("source.db", "target.db")]
        files[0].execute("PRAGMA journal_mode = wal")
        pairs = {"from PostgreSQL, queued": Pair(program, postgresql_source, files[1], broker.url),
                 "from MariaDB, staged": Pair(program, mariadb.create_database(), postgresql_target, "staged"),
                 "from SQLite, direct": Pair(program, files[0], mariadb.create_database(), "direct")}
        depots = [Depot(pair.source) for pair in pairs.values()]
        processes = {name: program.start("sync", relayed(pair.source.url), relayed(pair.target.url), "--via",
                                         relayed(pair.route)) for name, pair in pairs.items()}
        for name, pair in pairs.items():
            pair.await_equal(processes[name])

        samples: dict[str, list[tuple[int, int]]] = {name: [] for name in pairs}
        with ExitStack() as writers:
            for depot in depots:
                writers.enter_context(depot)
            for tick in range(1, 4 * seconds + 1):
                time.sleep(0.25)
                for name, process in processes.items():
                    samples[name].append((resident_bytes(process.pid), open_descriptors(process.pid)))
                for relay in relays if tick % (4 * SECONDS_BETWEEN_CUTS) == 0 else ():
                    relay.cut()
        for name, pair in pairs.items():
            pair.await_equal(processes[name])
            processes[name].stop()
    for name, taken in samples.items():
        for quarter in range(4):
            part = taken[quarter * seconds:(quarter + 1) * seconds]
            memory, descriptors = max(sample[0] for sample in part), max(sample[1] for sample in part)
            yield Figure(f"{name}: greatest MB", f"quarter {quarter + 1}", memory / MEGABYTE, is_peer=quarter == 0)
            yield Figure(f"{name}: most descriptors", f"quarter {quarter + 1}", descriptors, is_peer=quarter == 0)
