"""Marks that run a test once for each of some paths. A path is a source engine, a target engine and a route."""

import itertools

import pytest

POSTGRESQL, SQLITE = ENGINES = ("postgresql", "sqlite")
DIRECT, STAGED = ROUTES = ("direct", "staged")

ALL_PATHS = list(itertools.product(ENGINES, ENGINES, ROUTES))
# Half of all paths, in which every engine still meets every engine and, on either side, every route.
COVERING_PATHS = [(POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, SQLITE, STAGED),
                  (SQLITE, POSTGRESQL, STAGED), (SQLITE, SQLITE, DIRECT)]


def on(*paths):
    return pytest.mark.parametrize("pair", paths, indirect=True, ids="-".join)


every_path = on(*ALL_PATHS)
every_pair = on(*COVERING_PATHS)
within_postgresql = on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, POSTGRESQL, STAGED))
within_sqlite = on((SQLITE, SQLITE, DIRECT), (SQLITE, SQLITE, STAGED))
from_postgresql = on((POSTGRESQL, POSTGRESQL, DIRECT), (POSTGRESQL, POSTGRESQL, STAGED), (POSTGRESQL, SQLITE, DIRECT))
staged = on((POSTGRESQL, POSTGRESQL, STAGED), (SQLITE, SQLITE, STAGED))
# For behaviour that does not depend on the route.
each_engine = on((POSTGRESQL, POSTGRESQL, DIRECT), (SQLITE, SQLITE, DIRECT))
postgresql_only = on((POSTGRESQL, POSTGRESQL, DIRECT))
sqlite_only = on((SQLITE, SQLITE, DIRECT))
