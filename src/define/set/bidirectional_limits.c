#include "define/set/bidirectional_limits.h"

struct limit {
    bool is_broken;
    const char *reason;
    const char *remedy;
};

static bool require_kept(const struct limit *limits, size_t count, const char *what, const char *name,
                         struct error *err)
{
    for (const struct limit *limit = limits; limit < limits + count; limit++) {
        if (limit->is_broken) {
            error_set(err, ERROR_STOP, "%s %s cannot run both ways: %s", what, name, limit->reason);
            return error_hint(err, "%s", limit->remedy);
        }
    }
    return true;
}

bool bidirectional_limits_check_set(const struct set *set, size_t statement_count, struct error *err)
{
    const struct limit limits[] = {
        {!set_is_staged(set), "conflicts are judged from change tables, which only the staged route has",
         "use --via staged"},
        {!text_equal(set->capture_schema, DEFAULT_CONTROL_SCHEMA),
         "the master is a target too, and a target's control tables are in the default schema", "leave --schema out"},
        {set->fire_triggers, "what a trigger did at one end would be done again at the other",
         "go without --fire-triggers"},
        {set->replace_unfit, "a value that was replaced would go back to the master", "go without --replace-unfit"},
        {set->on_conflict != CONFLICT_FORCE, "the master wins every conflict",
         "go without --on-conflict; --conflict-level says how they are looked for"},
        {set->on_ddl == DDL_IGNORE, "both ends must have the same columns", "use --on-ddl stop"},
        {set->timing.blocking > 0,
         "a rejection is undone from the master's current rows, which a blocking factor cannot hold back",
         "go without --blocking"},
        {statement_count > 0, "what its statements wrote would reach neither the master nor the other replicas",
         "run them from the --on-done program"},
    };
    return require_kept(limits, COUNT_OF(limits), "set", set->name, err);
}

bool bidirectional_limits_check_members(const struct member *member, const struct member *others, size_t count,
                                        struct error *err)
{
    for (const struct member *other = others; other < others + count; other++) {
        if (member_has_target(other, member->target_schema, member->target_name) &&
            member_is_two_way(other) == member_is_two_way(member)) {
            continue;
        }
        if (member_is_two_way(other) != member_is_two_way(member)) {
            error_set(err, ERROR_STOP, "target table %s would be of the type %s, in a set that has %s as a %s",
                      member->target_name, member->type->name, other->target_name, other->type->name);
            return error_hint(err, "keep replicas in a set of their own");
        }
        if (member_is_two_way(member) && member_has_source(other, member->source_schema, member->source_name)) {
            error_set(err, ERROR_STOP, "table %s has a replica in this set already, %s", member->source_name,
                      other->target_name);
            return error_hint(err, "keep the second in another set");
        }
    }
    return true;
}

bool bidirectional_limits_check_table(const struct table *table, struct error *err)
{
    const struct limit limits[] = {
        {!table_is_logged(table), "it has no log", "keep a one-way copy of it, in another set"},
        {table->key_count == 0, "it has no primary key, so nothing tells which row a conflict is about",
         "give it a primary key; or leave it out, and keep a one-way copy of it in another set"},
        {table->key_is_loose, "its primary key is deferrable or generated, so a change may not name one row",
         "give it a plain primary key"},
        {table->untransactional, "it takes no part in transactions, so none could be rejected whole",
         "convert it to InnoDB"},
        {table->reference_count > 0, "the log leaves out what the actions of its foreign keys do",
         "make them ON DELETE RESTRICT and ON UPDATE RESTRICT"},
    };
    return require_kept(limits, COUNT_OF(limits), "table", table->label, err);
}

bool bidirectional_limits_check_projection(const struct projection *projection, struct error *err)
{
    const struct member *member = projection->member;
    bool is_whole = member->column_count == projection->source->column_count;
    for (size_t i = 0; i < member->column_count; i++) {
        is_whole &= member->columns[i].type == COLUMN_AFTER &&
                    text_equal(member->columns[i].target_name, member->columns[i].expression);
    }
    const struct limit limits[] = {
        {!member_is_logged(member), "its changes are not captured", "register it without --refresh-only or --ccd"},
        {!is_whole, "a replica carries every column as it is, since its rows become the master's",
         "go without --columns and --compute, for the member and for its registration"},
        {member->predicate != NULL || member->change_predicate != NULL,
         "a replica has all rows, since it could not tell of those that it lacks", "go without --where"},
        {projection->is_rekeyed, "both ends must find a row by the same key", "go without --key"},
    };
    return bidirectional_limits_check_table(projection->source, err) &&
           require_kept(limits, COUNT_OF(limits), "table", projection->source->label, err);
}
