#include "apply/sink/sql/parallel/extra_applier.h"

#include "apply/sink/sql/target_tables.h"

/* Statements, polled members and triggers must see whole cycles. */
const char *extra_applier_find_obstacle(const struct context *context, const struct target *target)
{
    bool has_polled = false;
    for (size_t i = 0; i < context->table_map.count; i++) {
        has_polled |= member_is_polled(&context->members[i]);
    }
    return !context->db.target->driver->dialect.concurrent_writers ? "the target takes one writer at a time"
           : target->fires_triggers                                ? "the target's triggers fire"
           : context->set->on_conflict != CONFLICT_FORCE           ? "the conflict policy is not force"
           : context->definition.statements.count > 0              ? "the set has SQL statements"
           : context->set->timing.blocking > 0                     ? "--blocking commits each slice whole"
           : has_polled                                            ? "some members are polled"
                                                                   : NULL;
}

struct batch_applier extra_applier_make(struct context *context, const struct batch_applier *leader)
{
    struct batch_applier applier = *leader;
    applier.db = NULL;
    applier.target = NULL;
    applier.has_rows = ARENA_NEW(&context->arena, bool, context->table_map.count);
    return applier;
}

bool extra_applier_begin(struct batch_applier *applier, const struct context *context, struct error *err)
{
    return (applier->db != NULL || (db_open_again(context->db.target, DB_DATA, &applier->db, err) &&
                                    target_tables_open(context, applier->db, &applier->target, err))) &&
           db_begin(applier->db, DB_WRITE, err);
}

void extra_applier_disconnect(struct batch_applier *applier)
{
    if (applier->target != NULL) {
        applier->target->close(applier->target);
    }
    db_close(applier->db);
    applier->target = NULL;
    applier->db = NULL;
}
