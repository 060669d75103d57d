"""The checks that everything else relies on must themselves be able to fail."""

import itertools
import subprocess
from pathlib import Path

import pytest

from tests.harness.comparison import differences
from tests.harness.program import SANITIZER_STATUS, Program
from tests.paths import ENGINES, POSTGRESQL, QUEUE, ROUTES, SQLITE, all_paths
from tests.rotation import Rotating
from tools.check_calls import find_cycle
from tools.check_layers import violations


@pytest.mark.parametrize("source_engine, target_engine, kind, one, other", [
    (SQLITE, SQLITE, "", "(1)", "(1.0)"),
    (SQLITE, SQLITE, "", "(1), (1)", "(1)"),
    (POSTGRESQL, POSTGRESQL, "numeric", "(1.0)", "(1.00)"),
    (POSTGRESQL, POSTGRESQL, "text", "('')", "(NULL)"),
    (POSTGRESQL, SQLITE, "numeric", "(0.10000000000000000001)", "(0.1)"),
    (SQLITE, POSTGRESQL, "text", "('07')", "('7')"),
])
def test_the_comparison_sees_small_differences(new_database, source_engine, target_engine, kind, one, other):
    source, target = new_database(source_engine), new_database(target_engine)
    source.execute(f"CREATE TABLE sample(v {kind}); INSERT INTO sample VALUES {one}")
    target.execute(f"CREATE TABLE sample(v {kind}); INSERT INTO sample VALUES {other}")
    assert len(differences(source, target)) == 1


@pytest.mark.parametrize("routes, per_run", [(ROUTES, 3), (ROUTES, 7), ((QUEUE,), 3), ((*ROUTES, QUEUE), 3)])
def test_the_rotation_gives_every_path_its_turn_and_every_engine_a_place_in_each(routes, per_run):
    paths = Rotating(all_paths(*routes), per_run)
    shares = [paths.share("a case", rotation) for rotation in range(-(-len(paths) // per_run))]
    assert set(itertools.chain(*shares)) == set(itertools.product(ENGINES, ENGINES, routes))
    for share in shares:
        assert [set(part) for part in zip(*share)] == [set(ENGINES), set(ENGINES), set(routes)]


def test_a_sanitizer_report_from_a_process_that_nobody_waited_for_is_a_failure(tmp_path):
    with pytest.raises(AssertionError, match="a sanitizer found a fault"):
        with Program(Path("/bin/sh"), tmp_path) as program:
            process = program.start("-c", "echo 'x.c:1:2: runtime error: overflow' >&2; exec sleep 60")
            process.until(lambda: process.stderr, "the report")


def test_the_sanitizers_options_still_find_faults(tmp_path):
    (tmp_path / "faulty.c").write_text("""
        #include <stdlib.h>
        static char *allocate(void) { return malloc(8); }
        static char *local(void) { char byte = 0; char *volatile address = &byte; return address; }
        int main(int count, char **words) {
            for (int i = 0; i < 100; i++) { allocate(); }
            char *volatile freed = allocate();
            free(freed);
            return count < 2 ? 0 : words[1][0] == 'f' ? *freed : *local();
        }""")
    subprocess.run(["gcc", "-fsanitize=address", "-o", "faulty", "faulty.c"], cwd=tmp_path, check=True)
    program = Program(tmp_path / "faulty", tmp_path)
    for arguments, fault in (([], "memory leaks"), (["freed"], "use-after-free"), (["local"], "use-after-return")):
        assert fault in program.run(*arguments, status=SANITIZER_STATUS).stderr


@pytest.mark.parametrize("file, included, allowed", [
    ("apply/cycle.c", '"catalog/tables.h"', True),
    ("apply/cycle.c", "<sys/types.h>", True),
    ("main.c", '"drivers/sqlite/driver.h"', True),
    ("drivers/sqlite/reader.c", '"drivers/sqlite/sql/keys.sql.inc"', True),
    ("base/error.c", '"model/value.h"', False),
    ("base/error.c", "<model/value.h>", False),
    ("base/error.c", '"../model/value.h"', False),
    ("web/console.c", '"cli/options.h"', False),
    ("apply/cycle.c", '"drivers/sqlite/driver.h"', False),
    ("drivers/postgresql/reader.c", '"drivers/sqlite/driver.h"', False),
    ("apply/stream/stream.c", '"apply/sink/sink.h"', True),
    ("apply/stream/stream.c", '"apply/sink/sql/pipeline.h"', False),
    ("apply/sink/sql/conflict/detect.c", '"apply/sink/sql/condense.h"', True),
    ("apply/core/context.c", '"apply/worker.h"', False),
    ("define/session.c", '"apply/core/options.h"', False),
    ("misc/helper.c", '"base/error.h"', False),
])
def test_the_folder_order(tmp_path, file, included, allowed):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(f"#include {included}\n")
    assert (list(violations(tmp_path)) == []) == allowed


@pytest.mark.parametrize("folder, statement, allowed", [
    ("checkpoint", "UPDATE %C SET cut = NULL", True),
    ("verify", "SELECT cut FROM %C", True),
    ("verify", "UPDATE %C SET cut = NULL", False),
    ("define", 'DELETE FROM %C"\n " WHERE 1 = 1', False),
    ("verify", "SELECT 1; UPDATE %C SET cut = NULL", False),
    ("drivers", 'UPDATE main." TAG_TABLE " SET claim = 1', False),
    ("drivers", 'UPDATE %C SET claim = 1; SELECT 1 FROM %C", TAG_TABLE, "', False),
    ("define", 'DELETE FROM %C WHERE generation IN (SELECT generation FROM %C)", "spillway_view_row', True),
])
def test_only_one_folder_writes_the_checkpoint(tmp_path, folder, statement, allowed):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "module.h").write_text('#define TAG_TABLE "spillway_position"')
    (tmp_path / folder / "module.c").write_text(f'db_run(db, err, "{statement}",\n "spillway_member");')
    assert (list(violations(tmp_path)) == []) == allowed


@pytest.mark.parametrize("count, allowed", [(15, True), (16, False)])
def test_the_size_of_a_folder(tmp_path, count, allowed):
    (tmp_path / "base").mkdir()
    for number, suffix in itertools.product(range(count), "ch"):
        (tmp_path / "base" / f"module_{number}.{suffix}").touch()
    assert (list(violations(tmp_path)) == []) == allowed


@pytest.mark.parametrize("last_calls, cycle_size", [("elsewhere", 0), ("first", 3)])
def test_a_cycle_of_calls_is_found(tmp_path, last_calls, cycle_size):
    for name, called in (("first", "second"), ("second", "third"), ("third", last_calls)):
        (tmp_path / f"{name}.c").write_text(f"void {called}(void); void {name}(void) {{ {called}(); }}")
    subprocess.run(["cc", "-c", "first.c", "second.c", "third.c"], cwd=tmp_path, check=True)
    assert len(set(find_cycle(sorted(tmp_path.glob("*.o"))))) == cycle_size
