#include "apply/bidirectional/table_pair.h"

#include "db/db.h"
#include "define/set/bidirectional_limits.h"

static const struct mapped_column *find_by_target(const struct mapping *mapping, const struct column *target)
{
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (text_equal(mapping->columns[i].target->name, target->name)) {
            return &mapping->columns[i];
        }
    }
    return NULL;
}

static bool keeps_form(const struct column_pair *column)
{
    const struct column *at_master = column->from[MASTER]->source;
    const struct column *at_replica = column->from[REPLICA]->source;
    return column->form == CANONICAL_AS_STORED ||
           (at_master->kind == at_replica->kind && at_master->form == FORM_PLAIN &&
            (at_master->kind == KIND_INTEGER || at_master->kind == KIND_TEXT || at_master->kind == KIND_BLOB));
}

static bool stores_verbatim(const struct db *db, const struct column *column)
{
    return db_is_loosely_typed(db) || (column->kind == KIND_TEXT && column->form == FORM_PLAIN);
}

static bool add_column(struct table_pair *pair, const struct mapped_column *to_replica,
                       const struct mapping *to_master_mapping)
{
    const struct mapped_column *to_master = find_by_target(to_master_mapping, to_replica->source);
    if (to_master == NULL || to_master->is_key != to_replica->is_key ||
        !text_equal(to_master->source->name, to_replica->target->name)) {
        return false;
    }
    struct column_pair *column = &pair->columns[pair->column_count++];
    *column =
        (struct column_pair){canonical_form_shared(pair->from[MASTER]->db.source, pair->from[REPLICA]->db.source,
                                                   to_replica->source, to_master->source),
                             {to_replica, to_master},
                             .stores_verbatim = {stores_verbatim(pair->from[MASTER]->db.source, to_replica->source),
                                                 stores_verbatim(pair->from[REPLICA]->db.source, to_master->source)}};
    column->may_normalize = !keeps_form(column);
    pair->may_normalize |= column->may_normalize;
    pair->may_normalize_key |= column->may_normalize && to_replica->is_key;
    return true;
}

static bool pair_columns(struct table_pair *pair, struct arena *arena)
{
    const struct mapping *to_replica = table_pair_mapping(pair, MASTER);
    const struct mapping *to_master = table_pair_mapping(pair, REPLICA);
    bool match = to_replica->column_count == to_master->column_count;
    pair->columns = ARENA_NEW(arena, struct column_pair, to_replica->column_count);
    for (size_t part = 0; part < to_replica->source->key_count; part++) {
        for (size_t i = 0; match && i < to_replica->column_count; i++) {
            match = to_replica->columns[i].index != to_replica->source->key[part] ||
                    add_column(pair, &to_replica->columns[i], to_master);
        }
    }
    pair->key_count = pair->column_count;
    for (size_t i = 0; match && i < to_replica->column_count; i++) {
        match = to_replica->columns[i].is_key || add_column(pair, &to_replica->columns[i], to_master);
    }
    return match && pair->column_count == to_replica->column_count;
}

/*
 * If the replica normalizes a key that the master stores verbatim, the replica's changes cannot find the master's row.
 */
static bool check_key_form(const struct table_pair *pair, struct error *err)
{
    for (const struct column_pair *column = pair->columns; column < pair->columns + pair->key_count; column++) {
        enum canonical_form form =
            canonical_form_of(pair->from[MASTER]->db.source, pair->from[REPLICA]->db.source, column->from[MASTER]);
        if (column->stores_verbatim[MASTER] && !column->stores_verbatim[REPLICA] &&
            (form == CANONICAL_UUID || form == CANONICAL_TIME || form == CANONICAL_PADDED_TEXT)) {
            error_set(err, ERROR_STOP,
                      "key column %s of replica %s may store values in a different form than the master",
                      column->from[REPLICA]->source->name, table_pair_table(pair, REPLICA)->label);
            return error_hint(err, "give the column a plain text type at the replica");
        }
    }
    return true;
}

bool table_pairs_build(struct context *to_replica, struct context *to_master, struct table_pairs *pairs,
                       struct error *err)
{
    struct arena *arena = &to_master->arena;
    size_t count = to_replica->table_map.count;
    *pairs = (struct table_pairs){
        ARENA_NEW(arena, struct table_pair, count),
        count,
        {ARENA_NEW(arena, struct table_pair *, count), ARENA_NEW(arena, struct table_pair *, count)}};
    for (size_t i = 0; i < count; i++) {
        const struct member *member = &to_replica->members[i];
        const struct member *partner = members_find_partner(to_master->members, to_master->table_map.count, member);
        struct table_pair *pair = &pairs->items[i];
        if (partner == NULL) {
            return error_set(err, ERROR_RESTART, "the members of the direction to the master changed");
        }
        size_t number = (size_t)(partner - to_master->members);
        *pair = (struct table_pair){{to_replica, to_master},
                                    {i, number},
                                    member_hash_source(member),
                                    .level = context_registration(to_replica, i)->conflict_level};
        if (!bidirectional_limits_check_projection(&to_replica->table_map.projections[i], err) ||
            !bidirectional_limits_check_projection(&to_master->table_map.projections[number], err)) {
            return false;
        }
        if (!pair_columns(pair, arena)) {
            error_set(err, ERROR_STOP, "table %s and its replica %s do not have the same columns and key",
                      table_pair_table(pair, MASTER)->label, table_pair_table(pair, REPLICA)->label);
            return error_hint(err, "make them alike; then run `spillway member add %s`",
                              member_replace_arguments(member, arena));
        }
        if (!check_key_form(pair, err)) {
            return false;
        }
        pairs->by_source_table[MASTER][to_replica->table_map.source_table_of[i]] = pair;
        pairs->by_source_table[REPLICA][to_master->table_map.source_table_of[number]] = pair;
    }
    return true;
}

uint64_t table_pair_digest(const struct table_pair *pair, enum end end, const struct value *row, struct buffer *scratch)
{
    if (row == NULL) {
        return 0;
    }
    uint64_t digest = 0;
    for (const struct column_pair *column = pair->columns + pair->key_count;
         column < pair->columns + pair->column_count; column++) {
        struct value value = *column_pair_value(column, end, row);
        if (column->form != CANONICAL_AS_STORED) {
            buffer_clear(scratch);
            canonical_add(column->form, &value, scratch);
            value = value_bytes(VALUE_BLOB, scratch->bytes, scratch->length);
        }
        digest = value_hash(&value, digest);
    }
    return digest | 1;
}

static enum encoding encoding_of(const struct table_pair *pair)
{
    return table_pair_mapping(pair, MASTER)->encoding;
}

bool table_pair_key_matches(const struct table_pair *pair, const struct value *at_replica,
                            const struct value *at_master, struct arena *arena)
{
    bool keeps = true;
    for (const struct column_pair *column = pair->columns; keeps && column < pair->columns + pair->key_count;
         column++) {
        const struct value *own = column_pair_value(column, REPLICA, at_replica);
        struct value stored =
            db_model_value(pair->from[MASTER]->db.source, encoding_of(pair), column->from[MASTER]->source,
                           column_pair_value(column, MASTER, at_master), arena);
        stored =
            stored.tag == VALUE_INTEGER ? value_text(arena_text(arena, text_of_integer(stored.integer).text)) : stored;
        keeps = !column->may_normalize || !column->stores_verbatim[REPLICA] || own->tag != VALUE_TEXT ||
                stored.tag != VALUE_TEXT || value_compare(own, &stored) == 0;
    }
    return keeps;
}

static bool can_exist(const struct value_list *list, const struct db *db, const struct value *values)
{
    bool can = true;
    for (size_t i = 0; can && i < list->column_count; i++) {
        can = value_has_data(&values[i]) &&
              (list->pair->from[other_end(list->end)]->db.source->driver == db->driver ||
               db->driver->target->validate_value(&values[i], list->columns[i].from[other_end(list->end)]) == NULL);
    }
    return can;
}

void value_list_add(struct value_list *list, const struct value *values)
{
    const struct db *db = list->pair->from[list->end]->db.source;
    if (!can_exist(list, db, values)) {
        return;
    }
    SCOPED(arena_free) struct arena arena = {0};
    struct sql sql = {db, list->text};
    bool is_row = list->column_count > 1;
    bool has_types = is_row && list->count == 0 && db->driver->dialect.rows_need_types;
    sql_add(&sql, "%,%R", list->count++, is_row ? "(" : "");
    for (size_t i = 0; i < list->column_count; i++) {
        const struct column *column = list->columns[i].from[list->end]->source;
        struct value value = db_model_value(db, encoding_of(list->pair), column, &values[i], &arena);
        sql_add(&sql, "%,%R", i, has_types ? "CAST(" : "");
        db->driver->target->add_value(&sql, &value, column);
        if (has_types) {
            sql_add(&sql, " AS %R)", column->base_type);
        }
    }
    sql_add(&sql, "%R", is_row ? ")" : "");
    list->text = sql.text;
}

const char *value_list_finish(struct value_list *list, const char *const *names, struct arena *arena)
{
    struct sql sql = {.db = list->pair->from[list->end]->db.source};
    const struct dialect *dialect = &sql.db->driver->dialect;
    bool is_row = list->column_count > 1;
    for (size_t i = 0; i < list->column_count; i++) {
        struct column column = *list->columns[i].from[list->end]->source;
        column.name = names != NULL ? names[i] : column.name;
        sql_add(&sql, "%R%K", i > 0 ? ", " : "(", "", &column);
    }
    sql_add(&sql, ") IN (%R%R%R)", is_row ? dialect->rows_opening : "", buffer_text(&list->text),
            is_row ? dialect->rows_closing : "");
    buffer_free(&list->text);
    list->count = 0;
    return sql_finish(&sql, arena);
}

bool table_pair_scan(const struct table_pair *pair, enum end end, struct db *db, const char *condition,
                     struct row_sink *sink, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct table *table = table_pair_table(pair, end);
    const struct filter_sql shared = {table, .wanted = ARENA_NEW(&arena, bool, table->column_count)};
    const struct filter_input origin = {.table = table};
    for (size_t i = 0; i < pair->column_count; i++) {
        shared.wanted[pair->columns[i].from[end]->index] = true;
    }
    const char *query =
        sql_format(db, &arena, "SELECT %R %R WHERE %R", filter_sql_select_list(db, &shared, &origin, &arena),
                   filter_sql_from(db, &shared, &origin, &arena), condition);
    return db->driver->sql->scan(db, query, table->columns, table->column_count, encoding_of(pair), sink, err) ||
           error_wrap(err, "reading rows of table %s at %s", table->label, db->label);
}
