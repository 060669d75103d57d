#include "drivers/sqlite/schema/unparsed.h"

#include "drivers/sqlite/statement.h"

bool sqlite_is_parsed(struct sqlite_db *connection, const struct object *object)
{
    if (object->sql[0] == '\0') {
        return true;
    }
    struct sql sql = {.db = &connection->db};
    sql_add(&sql, "DROP %R main.%N", object_is(object, "index") ? "INDEX" : "TRIGGER", object->name);
    return sqlite_compiles(connection, &sql);
}

const char *sqlite_syntax_problem(const struct object *object, struct arena *arena)
{
    return arena_format(arena, "Spillway's SQLite %s is too old for the definition of %s %s", sqlite3_libversion(),
                        object->type, object->name);
}

bool sqlite_require_parsed(struct sqlite_db *connection, struct objects objects, struct error *err)
{
    for (size_t i = 0; i < objects.count; i++) {
        const struct object *object = &objects.items[i];
        bool takes_part = object_is(object, "index") || (object_is(object, "trigger") && connection->fires_triggers);
        if (takes_part && !sqlite_is_parsed(connection, object)) {
            SCOPED(arena_free) struct arena arena = {0};
            error_set(err, ERROR_STOP, "cannot write to table %s in %s: %s", object->table, connection->path,
                      sqlite_syntax_problem(object, &arena));
            return error_hint(err, NEWER_SQLITE_REMEDY ", or drop that %s", object->type);
        }
    }
    return true;
}

/* Creating a view makes other connections read the schema again. */
void sqlite_add_drop_trigger(struct sqlite_db *connection, const struct object *trigger, struct sql *sql)
{
    if (sqlite_is_parsed(connection, trigger)) {
        sql_add(sql, "DROP TRIGGER IF EXISTS %N", trigger->name);
        return;
    }
    sql_add(sql,
            "PRAGMA writable_schema = ON;\nDELETE FROM sqlite_schema WHERE type = 'trigger' AND name = %S;\n"
            "CREATE VIEW spillway_edited AS SELECT 1;\nDROP VIEW spillway_edited",
            trigger->name);
}
