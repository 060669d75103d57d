#include "checkpoint/target_stamp.h"

#include "catalog/stored_schema.h"
#include "db/value/value_json.h"

static json_int_t hash_source(const struct member *member)
{
    return (json_int_t)text_hash(member->stored_schema, 0);
}

static struct target_stamp decode(const struct member *member, const char *text, struct arena *arena)
{
    json_auto_t *parts = text != NULL ? json_loads(text, 0, NULL) : NULL;
    json_int_t numbers[6] = {0};
    int is_recent = 0;
    const char *schema = NULL;
    bool is_current = parts != NULL &&
                      json_unpack(parts, "[I, I, I, I, I, I, b, s]", &numbers[0], &numbers[1], &numbers[2], &numbers[3],
                                  &numbers[4], &numbers[5], &is_recent, &schema) == 0 &&
                      numbers[0] == member->generation;
    struct target_stamp stamp = {
        {numbers[2], numbers[3], numbers[4], numbers[5], is_recent},
        is_current ? stored_schema_decode(schema, member->target_schema, member->target_name, arena) : NULL,
        .source_has_changed = numbers[1] != hash_source(member),
        .is_stored = text != NULL};
    return stamp;
}

static const char *encode(const struct member *member, const struct table *table, const struct table_version *version,
                          struct arena *arena)
{
    return json_finish(json_pack("[I, I, I, I, I, I, b, s?]", (json_int_t)member->generation, hash_source(member),
                                 (json_int_t)version->identity, (json_int_t)version->storage,
                                 (json_int_t)version->definition, (json_int_t)version->counter, version->is_recent,
                                 stored_schema_encode(table, arena)),
                       arena);
}

bool target_stamps_read(struct db *target, const struct set *set, const struct member *members, size_t count,
                        struct arena *arena, struct target_stamp *stamps, struct error *err)
{
    struct result rows;
    if (!db_query(target, arena, &rows, err,
                  "SELECT target_owner, target_table, target_stamp, mismatched FROM %C WHERE set_id = %S AND %R"
                  " ORDER BY 1, 2",
                  "spillway_member", set->id, count == 1 ? member_condition(target, members, arena) : "1 = 1")) {
        return false;
    }
    for (size_t i = 0, row = 0; i < count; i++) {
        bool is_found = member_find_row(&rows, &members[i], &row);
        stamps[i] = decode(&members[i], is_found ? result_text(&rows, row, 2) : NULL, arena);
        stamps[i].has_mismatched = is_found && value_has_data(result_value(&rows, row, 3)) &&
                                   result_integer(&rows, row, 3) == members[i].generation;
    }
    return true;
}

void target_stamp_add_update(struct sql *updates, const struct set *set, const struct member *member,
                             const struct table *table, const struct table_version *version)
{
    SCOPED(arena_free) struct arena arena = {0};
    sql_add(updates, "UPDATE %C SET target_stamp = %S, mismatched = NULL WHERE set_id = %S AND %R;", "spillway_member",
            version != NULL ? encode(member, table, version, &arena) : NULL, set->id,
            member_condition(updates->db, member, &arena));
}

bool target_stamp_note_mismatch(struct db *target, const struct set *set, const struct member *member,
                                struct error *err)
{
    return db_run(target, err,
                  "UPDATE %C SET mismatched = %l WHERE set_id = %S AND target_owner = %S AND target_table = %S",
                  "spillway_member", member->generation, set->id, member->target_schema, member->target_name);
}

bool target_stamp_compare(struct db *target, const struct set *set, const struct member *member,
                          const struct table *table, struct arena *arena, const struct table **stamped,
                          enum version_change *change, struct error *err)
{
    const struct target_driver *driver = target->driver->target;
    struct table_version present;
    struct target_stamp stamp;
    if (!target_stamps_read(target, set, member, 1, arena, &stamp, err) ||
        !driver->read_versions(target, &(struct mapping){.target = table}, 1, &present, err)) {
        return false;
    }
    *stamped = stamp.table;
    *change = driver->compare_versions(&stamp.version, &present);
    return true;
}

bool target_stamps_forget(struct db *target, const struct set *set, struct error *err)
{
    return db_run(target, err, "UPDATE %C SET target_stamp = NULL WHERE set_id = %S", "spillway_member", set->id);
}
