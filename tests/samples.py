"""Tables and changes that many tests share. All of it is valid on every engine."""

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
