"""Measures Spillway and its peers on the same work in one run, checks every result, and prints the medians."""

from __future__ import annotations

import argparse
import os
import platform
import sys
import textwrap
from collections.abc import Callable, Iterator

from . import (across_engines, console, distance, distribution, endurance, growth, mariadb, members, migrations,
               replicas, sqlite, steady, throughput, verify, workloads)
from .figures import Figure, format_number, summarise
from .rig import Rig
from .throughput import rate_of

ROUTES = ["direct", "staged"]
HEADLINE = ["pgbench", "inserts", "updates", "load"]
BENCHMARKS: dict[str, Callable[[Rig], Iterator[Figure]]] = {
    "pgbench": rate_of(workloads.bank),
    "inserts": rate_of(workloads.inserts),
    "updates": rate_of(workloads.updates),
    "load": rate_of(workloads.load),
    "latency": steady.latency,
    "idle": steady.idle,
    "endurance": endurance.endurance,
    "tenfold": throughput.tenfold,
    "growth": growth.growth,
    "large-transaction": rate_of(workloads.large_transaction),
    "many-tables": rate_of(workloads.many_tables),
    "wide-table": rate_of(workloads.wide_table),
    "ordinary-types": rate_of(workloads.ordinary_types),
    "large-values": rate_of(workloads.large_values),
    "deletes": rate_of(workloads.deletes),
    "indexes": rate_of(workloads.indexes),
    "foreign-keys": rate_of(workloads.foreign_keys),
    "members": members.members,
    "replicas": replicas.replicas,
    "verify": verify.verify,
    "refresh": verify.refresh,
    "migrations": migrations.migrations,
    "distance": distance.distance,
    "console": console.console,
    "queue": distribution.queue,
    "agents": distribution.agents,
    "fan-out": distribution.fan_out,
    "source-cost": throughput.source_cost,
    "staging": steady.staging,
    "jobs": throughput.jobs,
    "load-from-mariadb": across_engines.from_mariadb,
    "load-from-sqlite": across_engines.from_sqlite,
    "sqlite-in": sqlite.into_sqlite,
    "sqlite-out": sqlite.out_of_sqlite,
    "sqlite-triggers": sqlite.trigger_cost,
    "sqlite-idle": sqlite.idle_sqlite,
    "mariadb-sysbench": mariadb.sysbench,
    "mariadb-inserts": mariadb.inserts,
    "mariadb-large": mariadb.large_transaction,
}


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(textwrap.fill(f"  {name:<19}{benchmark.__doc__}", 100, subsequent_indent=" " * 21)
                        for name, benchmark in BENCHMARKS.items())
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=f"benchmarks:\n{listing}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", default=HEADLINE,
                        help=f"a benchmark below, or 'all' (default: {' '.join(HEADLINE)})")
    parser.add_argument("--via", choices=[*ROUTES, "none"], help="one route, or the peers alone (default: both routes)")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="runs to take the median of (default: 3)")
    parser.add_argument("--scale", type=float, default=1, metavar="FACTOR", help="multiplies sizes and durations")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*BENCHMARKS, "all"}:
        parser.error(f"there is no benchmark named {', '.join(sorted(unknown))}; --help lists them")
    if arguments.runs < 1 or not arguments.scale > 0:
        parser.error("--runs and --scale must be above zero")
    return arguments


def measure(rig: Rig, name: str, runs: int) -> Iterator[Figure]:
    for run in range(1, runs + 1):
        for figure in BENCHMARKS[name](rig):
            print(f"{name} {run}/{runs}, {figure.contender}, {figure.measure}: {format_number(figure.value)}",
                  file=sys.stderr)
            yield figure


def main() -> int:
    arguments = parse_arguments()
    routes = [route for route in ROUTES if arguments.via in (None, route)]
    print(f"{os.cpu_count()} cores, {platform.machine()}; scale {arguments.scale:g}; median of {arguments.runs} runs")
    status = 0
    with Rig(routes, arguments.scale) as rig:
        for name in BENCHMARKS if "all" in arguments.names else arguments.names:
            try:
                report = summarise(measure(rig, name, arguments.runs))
            except AssertionError as failure:
                report, status = f"FAILED: {failure}", 1
            print(f"\n## {name}\n\n{BENCHMARKS[name].__doc__}\n\n{report}\n", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
