#include "define/ddl/two_way_diff.h"

#include "db/value/canonical.h"
#include "mapping/schema_diff.h"

/* A column of the table, or -1. Each direction finds its columns by name at the other end. */
static int find_column(const struct table_end *end, const struct table *table, const char *name)
{
    return table_find_column(table, name,
                             end->site->source.data->driver->dialect.ignores_case &&
                                 end->site->target->driver->dialect.ignores_case);
}

static const char *fate_of(const struct column_diff *diff, size_t former, struct arena *arena)
{
    int place = diff->new_indexes[former];
    return place < 0 ? "was dropped"
           : text_equal(diff->table->columns[place].name, diff->former->columns[former].name)
               ? "has kept its name"
               : arena_format(arena, "was renamed to %s", diff->table->columns[place].name);
}

/* Names alone would not do: one end may have swapped two, or have dropped a column and added it again. */
static const char *compare_former_columns(const struct table_end *master, struct arena *arena)
{
    const struct column_diff *ours = &master->diff;
    const struct column_diff *theirs = &master->opposite->diff;
    for (size_t i = 0; i < ours->former->column_count; i++) {
        const char *name = ours->former->columns[i].name;
        int other = find_column(master, theirs->former, name);
        int place = ours->new_indexes[i];
        if (other >= 0 && (place < 0 ? theirs->new_indexes[other] >= 0
                                     : theirs->new_indexes[other] < 0 ||
                                           theirs->new_indexes[other] !=
                                               find_column(master, theirs->table, ours->table->columns[place].name))) {
            return arena_format(arena, "column %s %s at the master, but %s at the replica", name,
                                fate_of(ours, i, arena), fate_of(theirs, (size_t)other, arena));
        }
    }
    return NULL;
}

static void add_initial(const struct table_end *end, const struct column *column, enum canonical_form form,
                        struct arena *arena, struct buffer *out)
{
    const struct db *db = end->site->source.data;
    const struct value value = db_model_value(db, db->driver->dialect.own_encoding, column, &column->initial, arena);
    canonical_add(form, &value, out);
}

/* No log has these values, so nothing would ever make them equal. */
static bool initial_values_differ(const struct table_end *master, const struct column *at_master,
                                  const struct column *at_replica, struct arena *arena)
{
    if (at_master->initial.tag == VALUE_ABSENT || at_replica->initial.tag == VALUE_ABSENT) {
        return false;
    }
    enum canonical_form form =
        canonical_form_shared(master->site->source.data, master->site->target, at_master, at_replica);
    SCOPED(buffer_free) struct buffer ours = {0};
    SCOPED(buffer_free) struct buffer theirs = {0};
    add_initial(master, at_master, form, arena, &ours);
    add_initial(master->opposite, at_replica, form, arena, &theirs);
    return ours.length != theirs.length || memcmp(buffer_text(&ours), buffer_text(&theirs), ours.length) != 0;
}

static const char *compare_names(const struct table_end *end, struct arena *arena)
{
    for (size_t i = 0; i < end->table->column_count; i++) {
        if (find_column(end, end->opposite->table, end->table->columns[i].name) < 0) {
            return arena_format(arena, "the %s has no column %s", end->opposite->name, end->table->columns[i].name);
        }
    }
    return NULL;
}

static const char *compare_new_columns(const struct table_end *end, struct arena *arena)
{
    const struct table_end *opposite = end->opposite;
    for (size_t i = 0; i < end->table->column_count; i++) {
        const struct column *column = &end->table->columns[i];
        int other = find_column(end, opposite->table, column->name);
        if (end->diff.is_new[i] && (other < 0 || !opposite->diff.is_new[other])) {
            return arena_format(arena, "column %s was added at the %s, but not at the %s", column->name, end->name,
                                opposite->name);
        }
        if (end->diff.is_new[i] && !end->site->set.is_to_master &&
            initial_values_differ(end, column, &opposite->table->columns[other], arena)) {
            return arena_format(arena, "column %s was added with different defaults, so the existing rows differ in it",
                                column->name);
        }
    }
    return NULL;
}

/* The replica may always accept more than the master. What it has only just begun to accept is half a migration. */
static bool is_awaited_at_master(const struct table_end *replica, const struct schema_difference *difference)
{
    const struct table_end *master = replica->opposite;
    size_t column = replica->projection.value_sources[difference->column].index;
    return difference->kind <= DIFFERS_STRICT && difference->present != NULL && replica->diff.is_altered[column] &&
           !replica->diff.is_new[column] && !master->diff.is_altered[difference->present - master->table->columns];
}

/* Finds an altered column in which the opposite end cannot take this end's values. */
static const char *compare_types(const struct table_end *end, struct arena *arena)
{
    struct set set = end->site->set;
    struct schema_diff diff = {end->site->source.data, end->site->target, &end->projection,
                               .table = end->opposite->table, .is_in_use = true};
    set.structure = set.structure == STRUCTURE_ANY ? STRUCTURE_COMPATIBLE : set.structure;
    schema_diff_compare(&diff, &set, DIFF_COLUMNS, arena);
    for (const struct schema_difference *difference = diff.differences;
         diff.count > 0 && difference < diff.differences + diff.count; difference++) {
        const struct column *ours = &end->projection.layout.columns[difference->column];
        int place = difference->present != NULL ? (int)(difference->present - end->opposite->table->columns) : -1;
        bool is_altered = place >= 0 && difference->kind <= DIFFERS_STRICT &&
                          (end->diff.is_altered[end->projection.value_sources[difference->column].index] ||
                           end->opposite->diff.is_altered[place]);
        if (set.is_to_master ? is_awaited_at_master(end, difference) : is_altered) {
            return difference->kind == DIFFERS_STRICT
                       ? arena_format(arena, "column %s allows NULL at the %s, but not at the %s", ours->name,
                                      end->name, end->opposite->name)
                       : arena_format(arena, "column %s has the type %s at the %s, but %s at the %s", ours->name,
                                      ours->type, end->name, difference->present->type, end->opposite->name);
        }
    }
    return NULL;
}

/* A table that is about to be loaded gets the master's values, whatever has become of its columns. */
const char *two_way_diff_describe(const struct table_end *master, struct arena *arena)
{
    bool awaits_load = master->old->state == MEMBER_NEW;
    const char *(*compare_columns)(const struct table_end *, struct arena *) =
        awaits_load ? compare_names : compare_new_columns;
    const char *found = awaits_load ? NULL : compare_former_columns(master, arena);
    found = found != NULL ? found : compare_columns(master, arena);
    found = found != NULL ? found : compare_columns(master->opposite, arena);
    found = found != NULL ? found : compare_types(master, arena);
    return found != NULL ? found : compare_types(master->opposite, arena);
}
