"""Marks that run a test once for each of some paths. A path is a source engine, a target engine and a route."""

import itertools
import os

import pytest

POSTGRESQL, SQLITE, MYSQL = ENGINES = ("postgresql", "sqlite", "mysql")
DIRECT, STAGED = ROUTES = ("direct", "staged")

QUEUE = "nats"  # A pair has the URL of a broker in its place.
IS_THOROUGH = bool(os.environ.get("SPILLWAY_ALL_PATHS"))  # Takes all 18 paths everywhere, and is three times as slow.
# Otherwise MySQL meets each other engine on one route as the source, and on the other as the target.
SPARED_PATHS = [(MYSQL, POSTGRESQL, STAGED), (POSTGRESQL, MYSQL, DIRECT), (MYSQL, SQLITE, DIRECT),
                (SQLITE, MYSQL, STAGED)]
ALL_PATHS = [path for path in itertools.product(ENGINES, ENGINES, ROUTES) if IS_THOROUGH or path not in SPARED_PATHS]
# Every engine is read and written on both routes.
COVERING_PATHS = ALL_PATHS if IS_THOROUGH else [
    (POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, SQLITE, STAGED), (SQLITE, POSTGRESQL, STAGED),
    (SQLITE, SQLITE, DIRECT), (MYSQL, MYSQL, DIRECT), (MYSQL, MYSQL, STAGED)]


def on(*paths):
    return pytest.mark.parametrize("pair", paths, indirect=True, ids="-".join)


every_path = on(*ALL_PATHS)
every_pair = on(*COVERING_PATHS)
within_postgresql = on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, POSTGRESQL, STAGED))
within_sqlite = on((SQLITE, SQLITE, DIRECT), (SQLITE, SQLITE, STAGED))
from_postgresql = on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, POSTGRESQL, STAGED), (POSTGRESQL, SQLITE, DIRECT))
within_mysql = on((MYSQL, MYSQL, DIRECT), (MYSQL, MYSQL, STAGED))
from_mysql = on((MYSQL, MYSQL, DIRECT), (MYSQL, MYSQL, STAGED), (MYSQL, POSTGRESQL, DIRECT), (MYSQL, SQLITE, STAGED))
staged = on(*((engine, engine, STAGED) for engine in ENGINES))
# For behaviour that does not depend on the route.
each_engine = on(*((engine, engine, DIRECT) for engine in ENGINES))
mysql_only = on((MYSQL, MYSQL, DIRECT))
postgresql_only = on((POSTGRESQL, POSTGRESQL, DIRECT))
sqlite_only = on((SQLITE, SQLITE, DIRECT))
# Every engine is a source and a target, and never meets itself.
crossed = on((POSTGRESQL, MYSQL, STAGED), (MYSQL, SQLITE, STAGED), (SQLITE, POSTGRESQL, STAGED))
staged_and_crossed = on(*staged.args[1], *crossed.args[1])
staged_and_direct = on(*staged.args[1], *each_engine.args[1])
staged_postgresql = on((POSTGRESQL, POSTGRESQL, STAGED))
staged_sqlite = on((SQLITE, SQLITE, STAGED))

# Every engine is a source and a target.
QUEUED_PATHS = list(itertools.product(ENGINES, ENGINES, [QUEUE])) if IS_THOROUGH else [
    (POSTGRESQL, MYSQL, QUEUE), (MYSQL, SQLITE, QUEUE), (SQLITE, POSTGRESQL, QUEUE)]
queued = on(*QUEUED_PATHS)
queued_postgresql = on((POSTGRESQL, POSTGRESQL, QUEUE))
queued_sqlite = on((SQLITE, SQLITE, QUEUE))
# Every engine is a source and a target, and every route is taken.
each_route = on((POSTGRESQL, POSTGRESQL, DIRECT), (MYSQL, SQLITE, STAGED), (SQLITE, MYSQL, QUEUE))
