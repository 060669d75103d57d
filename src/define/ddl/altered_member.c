#include "define/ddl/altered_member.h"

#include <strings.h>

#include "capture/staging/filter_sql.h"
#include "catalog/stored_schema.h"

struct column_diff member_diff(const struct member *member, const struct table *table, bool guesses,
                               struct arena *arena)
{
    const struct table *former =
        stored_schema_decode(member->stored_schema, member->source_schema, member->source_name, arena);
    struct column_diff diff = column_diff_make(former != NULL ? former : table, table, guesses, arena);
    /* Format 1 has ids only for PostgreSQL, whose log has a gap where a table was replaced. */
    diff.is_replaced &= member_is_logged(member) && !stored_schema_is_format_1(member->stored_schema);
    return diff;
}

static bool has_source_key(const struct member *member, const struct table *former)
{
    size_t count = 0;
    bool is_same = true;
    for (const struct member_column *column = member->columns; column < member->columns + member->column_count;
         column++) {
        int old = column->type == COLUMN_AFTER ? table_find_column(former, column->expression, false) : -1;
        count += column->is_key;
        is_same &= !column->is_key || (old >= 0 && table_key_includes(former, (size_t)old));
    }
    return is_same && count == former->key_count;
}

/* A target name that the user chose is kept. */
static void update_column(struct altered_member *altered, struct member_column column, const struct column_diff *diff,
                          bool propagates, struct arena *arena)
{
    int old = column_is_computed(&column) ? -1 : table_find_column(diff->former, column.expression, false);
    int place = old >= 0 ? diff->new_indexes[old] : -1;
    /* A member that gains no columns takes a new one that has the name of one that it has lost. */
    int namesake = old >= 0 && place < 0 && (!propagates || altered->member.choice == CHOICE_LISTED)
                       ? table_find_column(diff->table, column.expression, false)
                       : -1;
    bool is_replaced = namesake >= 0 && diff->is_new[namesake];
    const struct column *current = is_replaced  ? &diff->table->columns[namesake]
                                   : place >= 0 ? &diff->table->columns[place]
                                                : NULL;
    struct column_change change = {column.target_name, NULL};
    const char *prefix = column.type == COLUMN_BEFORE ? BEFORE_PREFIX : "";
    bool is_renamed = current != NULL && !text_equal(current->name, column.expression);
    if (is_renamed && propagates &&
        text_equal(column.target_name, arena_format(arena, "%s%s", prefix, column.expression))) {
        column.target_name = change.new_name = arena_format(arena, "%s%s", prefix, current->name);
    }
    if (old >= 0 && place < 0 && member_is_history(&altered->member) && !column.is_key &&
        (propagates || !is_replaced)) {
        *ARENA_PUSH(arena, altered->member.kept, altered->member.kept_count) = (struct kept_column){
            column.target_name, diff->is_traced ? diff->former->columns[old].number : 0, column.type};
    } else if (old >= 0 && propagates && (current == NULL || change.new_name != NULL)) {
        *ARENA_PUSH(arena, altered->changes, altered->change_count) = change;
    }
    if (old >= 0 && altered->is_in_place) {
        altered->is_changed |= is_replaced || (current == NULL ? column.is_key || !propagates
                                                               : !column_diff_keeps_values(diff, (size_t)old));
    } else if (old >= 0) {
        altered->is_changed |=
            is_replaced || current == NULL || is_renamed || !text_equal(current->type, diff->former->columns[old].type);
    }
    column.expression = current != NULL ? current->name : column.expression;
    if (old < 0 || current != NULL) {
        *ARENA_PUSH(arena, altered->member.columns, altered->member.column_count) = column;
    }
}

/* The user may have mapped a kept column anew. The numbers of a replaced table mean nothing in the next one. */
static void inherit_kept_columns(struct member *next, const struct member *member, const struct column_diff *diff,
                                 struct arena *arena)
{
    next->kept = NULL;
    next->kept_count = 0;
    for (const struct kept_column *kept = member->kept; kept < member->kept + member->kept_count; kept++) {
        if (!member_has_column(member, kept->target_name)) {
            *ARENA_PUSH(arena, next->kept, next->kept_count) =
                (struct kept_column){kept->target_name, diff->is_traced ? kept->number : 0, kept->type};
        }
    }
}

static bool is_taken(const struct member *member, const char *name)
{
    bool is_kept = false;
    for (size_t i = 0; i < member->kept_count; i++) {
        is_kept |= strcasecmp(member->kept[i].target_name, name) == 0;
    }
    return is_kept || member_has_column(member, name);
}

/* A kept column gives up its name to a later column, so that the values of the two are never mixed. */
static void rename_kept_columns(struct altered_member *altered, struct arena *arena)
{
    struct member *member = &altered->member;
    for (struct kept_column *kept = member->kept; kept < member->kept + member->kept_count; kept++) {
        if (member_has_column(member, kept->target_name)) {
            struct column_change change = {kept->target_name, kept->target_name};
            for (int number = 1; is_taken(member, change.new_name); number++) {
                change.new_name = spare_column_name(change.name, "_dropped", number, arena);
            }
            kept->target_name = change.new_name;
            *ARENA_PUSH(arena, altered->changes, altered->change_count) = change;
        }
    }
}

const char *spare_column_name(const char *stem, const char *suffix, int number, struct arena *arena)
{
    enum {
        LONGEST_STEM = 40
    };
    const char *first = arena_format(arena, "%.*s%s", (int)text_clip(stem, LONGEST_STEM), stem, suffix);
    return number > 1 ? arena_format(arena, "%s_%d", first, number) : first;
}

static bool knows_rewrite(const struct table *former, const struct rewrite *rewrite)
{
    int column = table_find_number(former, rewrite->number);
    bool knows = column >= 0 && text_equal(former->columns[column].type, rewrite->type);
    for (size_t i = 0; i < former->rewrite_count; i++) {
        knows |= former->rewrites[i].number == rewrite->number;
    }
    return knows;
}

/* The widening that would have shown the rewrite is not in the diff if its column has been dropped since. */
static bool has_missed_rewrite(const struct column_diff *diff)
{
    bool has_missed = false;
    for (size_t i = 0; i < diff->table->rewrite_count; i++) {
        const struct rewrite *rewrite = &diff->table->rewrites[i];
        has_missed |= table_find_number(diff->table, rewrite->number) < 0 && !knows_rewrite(diff->former, rewrite);
    }
    return has_missed;
}

/* A predicate or an expression may give other results once a column has another type, or a name another meaning. */
static bool may_change_any_column(const struct db *source, const struct member *member, const struct column_diff *diff)
{
    bool has_sql = member_has_sql(member);
    bool may_change = (has_sql && diff->reuses_name) || has_missed_rewrite(diff);
    for (size_t i = 0; i < diff->former->column_count; i++) {
        const char *former = diff->former->columns[i].type;
        const char *present = diff->new_indexes[i] >= 0 ? diff->table->columns[diff->new_indexes[i]].type : former;
        may_change |=
            !text_equal(former, present) && (has_sql || (source->driver->source->retype_rewrites != NULL &&
                                                         source->driver->source->retype_rewrites(former, present)));
    }
    return may_change;
}

struct altered_member altered_member_make(const struct db *source, const struct member *member,
                                          const struct column_diff *diff, bool propagates, struct arena *arena)
{
    const struct table *table = diff->table;
    struct altered_member altered = {*member, .is_in_place = diff->is_traced && !member_is_polled(member),
                                     .is_changed = member_is_logged(member) && member_can_reload(member) &&
                                                   may_change_any_column(source, member, diff)};
    struct member *next = &altered.member;
    next->source_schema = table->schema;
    next->source_name = table->name;
    next->columns = NULL;
    next->column_count = 0;
    inherit_kept_columns(next, member, diff, arena);
    for (size_t i = 0; i < member->column_count; i++) {
        update_column(&altered, member->columns[i], diff, propagates, arena);
    }
    altered.first_added = next->column_count;
    for (size_t i = 0;
         propagates && member->choice != CHOICE_LISTED && member->feed != FEED_CCD && i < table->column_count; i++) {
        const char *name = table->columns[i].name;
        bool is_wanted = diff->is_new[i];
        for (size_t j = 0; j < next->column_count; j++) {
            is_wanted &= !(next->columns[j].type == COLUMN_AFTER && text_equal(next->columns[j].expression, name));
        }
        if (is_wanted) {
            *ARENA_PUSH(arena, next->columns, next->column_count) =
                (struct member_column){name, name, COLUMN_AFTER, false};
        }
    }
    if (propagates) {
        rename_kept_columns(&altered, arena);
    }
    if (diff->has_new_key && has_source_key(member, diff->former)) {
        altered.is_changed = true;
        for (struct member_column *column = next->columns; column < next->columns + next->column_count; column++) {
            int place = column->type == COLUMN_AFTER ? table_find_column(table, column->expression, false) : -1;
            column->is_key = place >= 0 && table_is_keyed(table) && table_key_includes(table, (size_t)place);
        }
    }
    return altered;
}

/* An interrupted run may have renamed the table or the column, which then counts as text. */
static bool keeps_as_text(const struct schema *tables, const struct member *member, const char *name)
{
    const struct table *table = schema_find(tables, member->target_schema, member->target_name);
    int column = table != NULL ? table_find_column(table, name, true) : -1;
    return column < 0 || (table->columns[column].kind != KIND_DECIMAL && table->columns[column].kind != KIND_TIME);
}

bool member_find_respelled(const struct db *source, struct db *target, const struct member *member,
                           const struct column_diff *diff, bool *respells, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct schema tables = {0};
    bool ok = true;
    for (size_t i = 0; ok && source->driver->source->pads_fractions && i < member->column_count; i++) {
        const struct member_column *column = &member->columns[i];
        int old = column_is_computed(column) ? -1 : table_find_column(diff->former, column->expression, false);
        int place = old >= 0 && diff->is_traced ? diff->new_indexes[old] : -1;
        if (place >= 0 && diff->former->columns[old].scale < diff->table->columns[place].scale) {
            ok = tables.count > 0 || db_describe(target, &arena, &tables, err);
            *respells |= ok && keeps_as_text(&tables, member, column->target_name);
        }
    }
    return ok;
}
