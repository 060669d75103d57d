/*
 * The peer of Spillway's SQLite writer, and the application of its SQLite source: the least work that makes a number
 * of changes durable. Usage: sqlite_loop FILE STATEMENT COUNT. It runs STATEMENT with ?1 = 1 to COUNT in one
 * transaction.
 */
#include <sqlite3.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static bool repeat_statement(sqlite3 *database, const char *text, long long count)
{
    sqlite3_stmt *statement = NULL;
    bool ok = sqlite3_prepare_v2(database, text, -1, &statement, NULL) == SQLITE_OK;
    for (long long number = 1; ok && number <= count; number++) {
        ok = sqlite3_bind_int64(statement, 1, number) == SQLITE_OK && sqlite3_step(statement) == SQLITE_DONE &&
             sqlite3_reset(statement) == SQLITE_OK;
    }
    sqlite3_finalize(statement);
    return ok;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: sqlite_loop FILE STATEMENT COUNT\n", stderr);
        return 2;
    }
    sqlite3 *database = NULL;
    bool ok = sqlite3_open_v2(argv[1], &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK &&
              sqlite3_exec(database, "PRAGMA synchronous = full; BEGIN", NULL, NULL, NULL) == SQLITE_OK &&
              repeat_statement(database, argv[2], strtoll(argv[3], NULL, 10)) &&
              sqlite3_exec(database, "COMMIT", NULL, NULL, NULL) == SQLITE_OK;
    if (!ok) {
        fprintf(stderr, "sqlite_loop: %s\n", sqlite3_errmsg(database));
    }
    sqlite3_close(database);
    return ok ? 0 : 1;
}
