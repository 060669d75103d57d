"""How long `status` and the requests behind the console's pages take in a large installation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic

from tests.harness.console import start_console
from tests.harness.pair import Pair

from .figures import Figure
from .meters import watch_to_the_end
from .rig import Rig

TRAIL = """
    INSERT INTO asn.ibmsnap_applytrail (apply_qual, set_name, status, full_refresh, set_inserted, set_updated,
                                        set_deleted, set_reworked, set_replaced, lastrun, endtime, apperrm)
    SELECT apply_qual, set_name, CASE WHEN n % 10 = 0 THEN -1 ELSE 0 END, 'N', n, n, 0, 0, 0,
           now() - n * interval '5 s', now() - n * interval '5 s', CASE WHEN n % 10 = 0 THEN 'it failed' END
    FROM asn.ibmsnap_subs_set, generate_series(1, {}) n"""


def console(rig: Rig) -> Iterator[Figure]:
    """`status` and the console's requests, with 1,000 members and 100,000 rows of trail."""
    members = rig.scaled(1000)
    with rig.databases() as (source, target), rig.workspace() as program:
        source.execute(*(f"CREATE TABLE t{number}(id integer PRIMARY KEY, note text)" for number in range(members)))
        pair = Pair(program, source, target, "staged")
        watch_to_the_end(pair.start("--once"))
        target.execute(TRAIL.format(rig.scaled(100_000)))
        found, = pair.sets()
        assert len(found["members"]) == members
        service = start_console(program, source, target)

        def get(path: str) -> None:
            assert service.request(path).status == 200

        requests: dict[str, Callable[[], object]] = {
            "status of the control server": partial(program.run, "status", target),
            "status of the source": partial(program.run, "status", source),
            "overview, which every page asks for": partial(get, "/api/overview"),
            "metrics": partial(get, "/metrics"),
            "table list": partial(service.send, "run", "table list", source),
            **{command: partial(service.send, "run", command, target, found["name"], qualifier=found["qualifier"],
                                max_rows="200") for command in ("set trail", "exception list")}}
        for name, request in requests.items():
            start = monotonic()
            request()
            yield Figure(name, "ms", (monotonic() - start) * 1000)
