#include "apply/core/column_drain.h"

#include "base/log.h"
#include "catalog/dropped_columns.h"

bool column_drain_start(struct context *context, struct error *err)
{
    struct schema targets = {0};
    for (size_t i = 0; i < context->table_map.count; i++) {
        struct member *member = &context->members[i];
        const struct registration *registration = context_registration(context, i);
        struct table *table = member_is_history(member) && registration != NULL
                                  ? dropped_columns_append_in(&context->catalog.tables, registration, &context->arena)
                                  : NULL;
        if (table == NULL) {
            continue;
        }
        table->has_history_member |= member->choice != CHOICE_LISTED;
        if (registration->dropped_columns == NULL) {
            continue;
        }
        /* The user is free to drop a kept column at the target. */
        if (targets.count == 0 && !db_describe(context->db.target, &context->arena, &targets, err)) {
            return false;
        }
        *member = dropped_columns_map(member, table, schema_find(&targets, member->target_schema, member->target_name),
                                      &context->arena);
    }
    return true;
}

static void warn_of_missed_columns(const struct context *context, size_t number)
{
    const struct member *member = &context->members[number];
    const struct table *table = context->table_map.projections[number].source;
    if (member->choice == CHOICE_LISTED || context->set->on_ddl != DDL_FOLLOW ||
        !checkpoint_is_loaded(&context->checkpoint, number)) {
        return;
    }
    for (size_t i = table_present_count(table); i < table->column_count; i++) {
        if (!member_keeps_column(member, table->columns[i].number)) {
            log_warning("set %s: column %s of table %s was dropped before target table %s had gained it, so the "
                        "changes that wait are applied without its values",
                        context->set->name, table->columns[i].dropped_name, table->label, member->target_name);
        }
    }
}

static bool take_mark(struct context *context, size_t number, const struct registration *registration,
                      struct error *err)
{
    struct db *capture = context->db.capture;
    SCOPED(arena_free) struct arena arena = {0};
    const char *which = sql_format(capture, &arena, "set_id = %S AND %R", context->set->id,
                                   member_condition(capture, &context->members[number], &arena));
    struct sequence mark = {0};
    bool lacks_mark = false;
    bool ok = dropped_columns_lack_mark(capture, registration, which, &lacks_mark, err);
    if (ok && lacks_mark) {
        warn_of_missed_columns(context, number);
        ok = context_mark_present(context, context->checkpoint.position.sequence, &mark, err) &&
             dropped_columns_store_mark(capture, registration, which, mark, err);
    }
    return ok;
}

bool column_drain_review(struct context *context, bool *has_ended, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && !context_is_background(context) && i < context->table_map.count; i++) {
        const struct registration *registration =
            member_is_history(&context->members[i]) ? context_registration(context, i) : NULL;
        ok = registration == NULL || registration->dropped_columns == NULL ||
             (take_mark(context, i, registration, err) &&
              dropped_columns_retire(context->db.capture, registration, has_ended, err));
    }
    return ok;
}
