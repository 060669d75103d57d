"""Runs ASNCLP scripts against a shop and its reports, and reads definitions back through an independent client."""

from __future__ import annotations

from .database import Database, Row
from .program import ROOT, Argument, Process, Program

EXAMPLE = (ROOT / "examples/shop.asnclp").read_text()
SERVERS = "SET SERVER CAPTURE TO DB shop; SET SERVER TARGET TO DB reports;\n"
SHOP = ("CREATE TABLE customers(id integer PRIMARY KEY, name text, email text, region text)",
        "CREATE TABLE orders(id integer PRIMARY KEY, customer integer, amount integer, state text)",
        "INSERT INTO customers VALUES (1, 'first', 'a@example.org', 'north')",
        "INSERT INTO orders VALUES (1, 1, 10, 'open'), (2, 1, 20, 'paid')")
AT_SOURCE = {
    "ibmsnap_register": "source_table, cd_table IS NULL, signature, column_choice, source_structure, source_complete,"
                        " refresh_only, before_images, chg_upd_to_del_ins, chgonly, disable_refresh, conflict_level,"
                        " recapture, ccd_table",
    "ibmsnap_capparms": "retention_limit, keep_applied, memory_limit",
    "ibmsnap_pruncntl": "set_name, target_table, source_table, route"}
AT_CONTROL = {
    "ibmsnap_subs_set": "apply_qual, set_name, whos_on_first, activate, route, capture_schema, ccd_schema, on_ddl,"
                        " fire_triggers, replace_unfit, sleep_minutes, event_name, max_synch_minutes, on_conflict,"
                        " structure",
    "ibmsnap_subs_membr": "set_name, whos_on_first, target_owner, target_table, source_table, target_structure, feed,"
                          " target_condensed, target_complete, predicates, uow_cd_predicates, column_choice",
    "ibmsnap_subs_cols": "set_name, whos_on_first, target_table, colno, target_name, col_type, is_key, expression",
    "ibmsnap_subs_stmts": "set_name, before_or_after, stmt_number, sql_stmt, accept_sqlstates"}


def rows_of(database: Database, tables: dict[str, str], every_column: bool = False) -> dict[str, list[Row]]:
    return {table: sorted(database.query(f"SELECT {'*' if every_column else columns} FROM {table}"), key=repr)
            for table, columns in tables.items()}


class Topology:
    def __init__(self, program: Program, shop: Database, reports: Database) -> None:
        self.program, self.shop, self.reports = program, shop, reports
        self.file = program.home / "topology.asnclp"
        shop.execute(*SHOP)

    def run(self, text: str | bytes, *options: Argument, status: int = 0) -> Process:
        self.file.write_bytes(text.encode() if isinstance(text, str) else text)
        return self.program.run("script", self.file, "--server", f"shop={self.shop.url}", "--server",
                                f"reports={self.reports.url}", *options, status=status)

    def definitions(self, every_column: bool = False) -> dict[str, list[Row]]:
        """Without `every_column`, what two like topologies have in common."""
        return (rows_of(self.shop.capture, AT_SOURCE, every_column)
                | rows_of(self.reports.control, AT_CONTROL, every_column))

    def assert_unchanged_by(self, text: str | bytes) -> None:
        before = self.definitions(every_column=True), self.shop.objects(), self.reports.objects()
        assert "changes nothing" in self.run(text).stderr
        assert (self.definitions(every_column=True), self.shop.objects(), self.reports.objects()) == before

    def replicate(self, qualifier: str = "default") -> None:
        self.program.run("capture", self.shop, "--once")
        self.program.run("apply", self.reports, "--qualifier", qualifier, "--once")
