#include "apply/binding.h"

bool member_find_source(const struct db *source, const struct schema *tables, const struct member *member,
                        struct arena *arena, const struct table **table, struct error *err)
{
    const char *label = db_table_label(source, member->source_schema, member->source_name, arena);
    *table = schema_find(tables, member->source_schema, member->source_name);
    if (*table == NULL || ((*table)->kind != TABLE_ORDINARY && (*table)->kind != TABLE_PARTITIONED)) {
        error_set(err, ERROR_STOP, "source table %s %s", label,
                  *table == NULL ? "was dropped or renamed" : "is no longer an ordinary, logged table");
        return error_hint(err, "bring it back, or go on without it: `spillway member drop CONTROL SET %s`", label);
    }
    const char *signature = table_signature(*table, arena);
    if (!text_equal(signature, member->signature)) {
        error_set(err, ERROR_STOP, "the structure of source table %s changed from (%.600s) to (%.600s)", label,
                  member->signature, signature);
        return error_hint(
            err, "alter the target table to match, or drop it; then run `spillway sync` or `spillway member add` "
                 "with --replace, which reloads this table alone");
    }
    return true;
}

bool member_find_target(const struct db *target, const struct schema *tables, const struct member *member,
                        struct arena *arena, const struct table **table, struct error *err)
{
    *table = schema_find(tables, member->target_schema, member->target_name);
    if (*table == NULL) {
        error_set(err, ERROR_STOP, "target table %s was dropped or renamed",
                  db_table_label(target, member->target_schema, member->target_name, arena));
        return error_hint(err,
                          "run `spillway sync` or `spillway member add` with --replace to create and load it again");
    }
    return true;
}

static bool check_column(const struct db *source_db, const struct db *target_db, const struct table *target,
                         const struct column *from, const struct column *to, struct error *err)
{
    if (to->generated && !from->generated) {
        error_set(err, ERROR_STOP, "column %s of target table %s is generated, but the source's is not", to->name,
                  target->label);
        return error_hint(err, "make it an ordinary column");
    }
    bool same_engine = source_db->driver == target_db->driver;
    if (target_db->driver->target->alters_values(to, from, same_engine)) {
        error_set(err, ERROR_STOP,
                  "column %s of target table %s has the type %s, which would alter values of the source's type %s",
                  to->name, target->label, to->type, from->type[0] != '\0' ? from->type : "(none)");
        return error_hint(err, "give it the type %s, or drop the table so that it is created afresh",
                          same_engine ? from->type : target_db->driver->dialect.types[from->kind]);
    }
    return true;
}

static enum encoding choose_encoding(const struct db *source_db, const struct db *target_db,
                                     const struct mapping *mapping)
{
    const struct dialect *dialect = &source_db->driver->dialect;
    if (source_db->driver != target_db->driver) {
        return ENCODING_MODEL;
    }
    bool binary = dialect->has_binary_encoding;
    for (size_t i = 0; i < mapping->source->column_count; i++) {
        binary &= mapping->source->columns[i].binary_safe;
    }
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        binary &= column->source->type_id == column->target->type_id && !column->source->generated;
    }
    return binary ? ENCODING_ENGINE_BINARY : dialect->own_encoding;
}

bool mapping_build(const struct db *source_db, const struct db *target_db, const struct table *source,
                   const struct table *target, const struct member *member, struct arena *arena,
                   struct mapping *mapping, struct error *err)
{
    *mapping = (struct mapping){source, target, ARENA_NEW(arena, struct mapped_column, member->column_count),
                                .keyed = table_is_keyed(source)};
    size_t key_count = 0;
    for (const struct member_column *column = member->columns; column < member->columns + member->column_count;
         column++) {
        int from = column->source_name != NULL ? table_find_column(source, column->source_name, false) : -1;
        int to = table_find_column(target, column->target_name, target_db->driver->dialect.ignores_case);
        if (from < 0 || column->is_key != (mapping->keyed && table_key_includes(source, (size_t)from))) {
            error_set(err, ERROR_STOP,
                      "the row of ibmsnap_subs_cols for column %s of %s does not match the source table",
                      column->target_name, target->label);
            return error_hint(err,
                              "expression must name a source column, and is_key must follow the source's primary key");
        }
        if (to < 0) {
            error_set(err, ERROR_STOP, "target table %s has no column %s", target->label, column->target_name);
            return error_hint(
                err, "add the column; or drop the table, and run this with --replace to have it created afresh");
        }
        if (!check_column(source_db, target_db, target, &source->columns[from], &target->columns[to], err)) {
            return false;
        }
        if (!target->columns[to].generated) {
            mapping->columns[mapping->column_count++] =
                (struct mapped_column){(size_t)from, &source->columns[from], &target->columns[to], column->is_key};
            key_count += column->is_key;
        }
    }
    if (mapping->column_count == 0 || (mapping->keyed && key_count != source->key_count)) {
        error_set(err, ERROR_STOP, "ibmsnap_subs_cols does not map the key, or any column, of %s", target->label);
        return error_hint(err, "drop the member and add it again");
    }
    mapping->encoding = choose_encoding(source_db, target_db, mapping);
    return true;
}

void binding_make_taps(struct binding *binding, const struct db *source, bool one_stream, struct arena *arena)
{
    binding->tap_of = ARENA_NEW(arena, size_t, binding->count);
    binding->taps = ARENA_NEW(arena, struct tap, binding->count);
    binding->first_member = ARENA_NEW(arena, size_t, binding->count);
    binding->next_member = ARENA_NEW(arena, size_t, binding->count);
    binding->tap_count = 0;
    bool uniform = true;
    for (size_t i = 0; i < binding->count; i++) {
        const struct mapping *mapping = &binding->mappings[i];
        size_t tap = 0;
        while (tap < binding->tap_count && binding->taps[tap].table != mapping->source) {
            tap++;
        }
        if (tap == binding->tap_count) {
            binding->taps[binding->tap_count++] = (struct tap){.table = mapping->source, .encoding = mapping->encoding};
            binding->first_member[tap] = binding->count;
        } else if (binding->taps[tap].encoding != mapping->encoding) {
            binding->taps[tap].encoding = source->driver->dialect.own_encoding;
        }
        for (size_t j = 0; j < mapping->column_count; j++) {
            binding->taps[tap].needs_generated |= mapping->columns[j].source->generated;
        }
        binding->tap_of[i] = tap;
        binding->next_member[i] = binding->first_member[tap];
        binding->first_member[tap] = i;
        uniform &= mapping->encoding == binding->mappings[0].encoding;
    }
    for (size_t i = 0; i < binding->count; i++) {
        struct tap *tap = &binding->taps[binding->tap_of[i]];
        tap->encoding = one_stream && !uniform ? source->driver->dialect.own_encoding : tap->encoding;
        binding->mappings[i].encoding = tap->encoding;
    }
}
