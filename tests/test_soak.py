"""One fault after another under writes, with a history table to show whatever is lost or doubled.

`./dev soak` takes every path, and SPILLWAY_FAULTS faults on each. SPILLWAY_SEEDS chooses other orders.
"""

import itertools
import os
import random
from contextlib import ExitStack
from functools import partial

import pytest

from tests.harness import mysql, postgresql
from tests.harness.comparison import assert_equal
from tests.harness.nats import Broker
from tests.harness.relay import Relay
from tests.harness.waiting import wait_until
from tests.paths import DIRECT, ENGINES, IS_THOROUGH, MYSQL, POSTGRESQL, QUEUE, ROUTES, SQLITE, STAGED
from tests.samples import Depot

FAULTS = int(os.environ.get("SPILLWAY_FAULTS", "6"))
SEEDS = os.environ.get("SPILLWAY_SEEDS", "1").split()
PATHS = list(itertools.product(ENGINES, ENGINES, [*ROUTES, QUEUE])) if IS_THOROUGH else [
    (POSTGRESQL, SQLITE, QUEUE), (MYSQL, POSTGRESQL, DIRECT), (SQLITE, POSTGRESQL, STAGED)]
SPARE_DESCRIPTORS = 12  # A sample may catch a few short-lived connections.


class Soak:
    def __init__(self, program, source, target, dice):
        self.program, self.source, self.target, self.dice = program, source, target, dice
        self.depot = Depot(source)
        self.commands, self.processes, self.descriptors, self.faults = {}, {}, {}, {}

    def reach(self, name, url, server, stack):
        """Gives the URL by which the program is to reach a server, and adds the faults that can befall that."""
        relay = stack.enter_context(Relay(server.port))
        self.faults |= {f"cut off the {name}": partial(self.under_writes, relay.cut),
                        f"stall the {name}": partial(self.stall, relay, cuts=False),
                        f"stall, then cut off the {name}": partial(self.stall, relay, cuts=True),
                        f"crash the {name}": partial(self.crash, server)}
        return relay.url_for(url)

    def run(self, name, *command):
        self.commands[name] = command
        self.processes[name] = self.program.start(*command)
        self.faults[f"kill {name}"] = partial(self.under_writes, partial(self.kill, name))

    def kill(self, name):
        self.processes[name].kill()
        self.run(name, *self.commands[name])

    def await_shipments(self):
        goal = self.depot.shipments + self.dice.randint(1, 40)
        wait_until(lambda: self.depot.shipments >= goal, "the application to write")

    def under_writes(self, fault):
        with self.depot:
            self.await_shipments()
            fault()
            self.await_shipments()

    def stall(self, relay, cuts):
        with self.depot:
            self.await_shipments()
            with relay.stalled():
                self.await_shipments()
                if cuts:
                    relay.cut()

    def crash(self, server):
        self.depot.ship(self.dice.randint(1, 40))
        server.restart(crash=True)
        self.depot.ship(3)

    def has_caught_up(self):
        for name, process in self.processes.items():
            if process.status is not None:
                # A server that goes away while a command starts is an error. A service manager would start it again.
                process.wait(1).assert_explains()
                self.run(name, *self.commands[name])
        shipments = self.depot.audit(self.target)
        assert shipments <= self.depot.shipments, "a transaction was applied twice"
        return shipments == self.depot.shipments

    def check_descriptors(self):
        for name, process in self.processes.items():
            count = len(os.listdir(f"/proc/{process.pid}/fd"))
            assert count <= self.descriptors.setdefault(name, count) + SPARE_DESCRIPTORS, f"{name} leaks descriptors"

    def check_history(self):
        steps = self.target.query("SELECT id, stock FROM history WHERE ibmsnap_operation = 'U'")
        assert len(steps) == len(set(steps)), "a change is in the history twice"
        # From SQLite, the changes between two polls arrive as one.
        assert self.source.engine == SQLITE or len(steps) == self.depot.shipments, "the history lacks a change"
        latest = self.target.query("SELECT id, min(stock) FROM history GROUP BY id ORDER BY id")
        assert latest == self.source.query("SELECT id, stock FROM shelf ORDER BY id")


@pytest.mark.timeout(120 + 30 * FAULTS)
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("path", PATHS, ids="-".join)
def test_nothing_is_lost_doubled_or_torn(spillway, use_server, new_database, path, seed):
    def create(engine, is_apart):
        kind = mysql.Server if engine == MYSQL else postgresql.Server
        return (use_server("second" if engine == POSTGRESQL else "second mysql", kind).create_database()
                if is_apart and engine != SQLITE else new_database(engine))

    source, target, route = create(path[0], False), create(path[1], path[0] == path[1]), path[2]
    if source.engine == SQLITE:
        source.execute("PRAGMA journal_mode = wal")
    soak = Soak(spillway, source, target, random.Random(f"{seed} {path}"))
    with ExitStack() as stack:
        origin, control = (end.url if end.engine == SQLITE else soak.reach(name, end.url, end.server, stack)
                           for name, end in (("source", source), ("target", target)))
        if route == QUEUE:
            broker = use_server("nats", Broker)
            route = soak.reach("broker", broker.url, broker, stack)
        spillway.run("set", "add", control, "soak", "--source", origin, "--via", route)
        for member in (["shelf"], ["shipment"], ["shelf", "--as", "history", "--type", "ccd", "--condensed", "no"]):
            spillway.run("member", "add", control, "soak", *member)
        if route != DIRECT:
            soak.run("Capture", "capture", origin)
        soak.run("Apply", "apply", control)
        soak.processes["Apply"].until(
            lambda: target.control.count("ibmsnap_subs_membr WHERE member_state = 'A'") == 3, "the load")
        soak.depot.ship(3)
        wait_until(soak.has_caught_up, "the first changes")
        soak.check_descriptors()
        loads = target.control.count("ibmsnap_applytrail WHERE full_refresh = 'Y'")

        for name in itertools.islice(itertools.chain.from_iterable(
                soak.dice.sample(list(soak.faults), len(soak.faults)) for _ in itertools.count()), FAULTS):
            print(f"fault: {name}")
            soak.faults[name]()
            wait_until(soak.has_caught_up, f"recovery from: {name}")
            soak.check_descriptors()
        for process in soak.processes.values():
            process.stop()
    assert_equal(source, target, "shelf", "shipment")
    soak.check_history()
    assert target.control.count("ibmsnap_applytrail WHERE full_refresh = 'Y'") == loads, "a reload hid a fault"
