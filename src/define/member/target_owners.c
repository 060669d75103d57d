#include "define/member/target_owners.h"

enum {
    OWNER_SCHEMA,
    OWNER_TABLE,
    OWNER_SET_ID,
    OWNER_SET_NAME,
    OWNER_GENERATION
};

bool target_owners_read(struct target_owners *owners, const struct set_site *site, struct arena *arena,
                        struct error *err)
{
    struct result *rows = &owners->rows;
    bool has_owners = false;
    *owners = (struct target_owners){site, arena, .index = {.db = site->target}};
    if (!catalog_has(site->target, CONTROL_TARGET, &has_owners, err) ||
        (has_owners &&
         !db_query(site->target, arena, rows, err,
                   "SELECT target_owner, target_table, set_id, set_name, generation FROM %C WHERE sender = %S",
                   "spillway_member", checkpoint_sender_of(&site->set)))) {
        return false;
    }
    for (size_t i = 0; i < rows->row_count; i++) {
        table_index_put(&owners->index, result_text(rows, i, OWNER_SCHEMA), result_text(rows, i, OWNER_TABLE), i);
    }
    return true;
}

/* The table's row, or the count of rows. */
static size_t find_owner(const struct target_owners *owners, const char *schema, const char *name)
{
    return table_index_find(&owners->index, schema, name, owners->rows.row_count);
}

bool target_owners_include(const struct target_owners *owners, const char *schema, const char *name)
{
    return find_owner(owners, schema, name) < owners->rows.row_count;
}

int64_t target_owners_generation(const struct target_owners *owners, const char *schema, const char *name)
{
    return result_integer(&owners->rows, find_owner(owners, schema, name), OWNER_GENERATION);
}

/* An ASNCLP script whose APPLYQUAL was edited defines a second set of the same name. */
static bool fail_as_owned(const struct target_owners *owners, size_t owner, const char *label, struct error *err)
{
    const char *name = result_text(&owners->rows, owner, OWNER_SET_NAME);
    const struct set_site *site = owners->site;
    struct set *namesakes = NULL;
    size_t count = 0;
    if (text_equal(name, site->set.name) &&
        !sets_read(site->control, NULL, name, owners->arena, &namesakes, &count, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (text_equal(namesakes[i].id, result_text(&owners->rows, owner, OWNER_SET_ID))) {
            error_set(err, ERROR_STOP,
                      "target table %s already belongs to set %s with the qualifier %s; this is another set, with the "
                      "qualifier %s",
                      label, name, namesakes[i].qualifier, site->set.qualifier);
            return error_hint(err, "a set's qualifier cannot be changed, so drop the set that you do not want");
        }
    }
    error_set(err, ERROR_STOP, "target table %s already belongs to set %s, which has another source or definition",
              label, name);
    return error_hint(err,
                      "drop that set at its control server, or copy to another name with --map-schema or --as; "
                      "`spillway status %s` shows the sets that are defined at the target",
                      shell_word(site->target->label).text);
}

bool target_owners_check_no_other_set(const struct target_owners *owners, const struct pairing *pairing,
                                      const char *label, struct error *err)
{
    size_t owner = find_owner(owners, pairing->schema, pairing->name);
    return owner == owners->rows.row_count ||
           text_equal(result_text(&owners->rows, owner, OWNER_SET_ID), owners->site->set.id) ||
           fail_as_owned(owners, owner, label, err);
}

/* Copying a copy back into its original would send each change round for ever. */
bool target_owners_check_no_loop(const struct target_owners *owners, const struct pairing *pairing, struct error *err)
{
    const struct set_site *site = owners->site;
    struct db *source = site->source.data;
    const char *target_id = NULL;
    bool is_target = false;
    int64_t loops = 0;
    if (site->set.is_to_master ||
        (db_same(source, site->target) &&
         registrations_find(&site->source.registrations, pairing->schema, pairing->name) == NULL)) {
        return true;
    }
    if (!catalog_has(source, CONTROL_TARGET, &is_target, err) ||
        (is_target && !(catalog_read_identity(site->target, owners->arena, &target_id, err) &&
                        db_number(source, &loops, err,
                                  "SELECT count(*) FROM %C JOIN %C USING (set_id) WHERE source_id = %S AND "
                                  "target_owner = %S AND target_table = %S AND set_id <> %S",
                                  "spillway_member", "spillway_position", target_id, pairing->source->schema,
                                  pairing->source->name, site->set.id)))) {
        return false;
    }
    if (loops > 0) {
        error_set(err, ERROR_STOP, "table %s is itself a copy from %s, so its changes would go round in a loop",
                  pairing->source->label, site->target->label);
        return error_hint(err, "leave it out with --exclude, or end the other direction with `spillway remove %s %s`",
                          shell_word(site->target->label).text, shell_word(source->label).text);
    }
    return true;
}

/* Loading a master table would pass the load on to its replicas and, in a ring, back to its own source. */
bool target_owners_check_no_master(const struct target_owners *owners, const struct table *table, struct error *err)
{
    struct db *target = owners->site->target;
    bool is_target = false;
    int64_t replicas = 0;
    bool is_new = !owners->site->set.is_to_master && !target_owners_include(owners, table->schema, table->name);
    if (is_new && (!catalog_has(target, CONTROL_TARGET, &is_target, err) ||
                   (is_target && !db_number(target, &replicas, err,
                                            "SELECT count(*) FROM %C WHERE target_owner = %S AND target_table = %S",
                                            "spillway_member", table->schema, table->name)))) {
        return false;
    }
    if (replicas > 0) {
        error_set(err, ERROR_STOP, "target table %s is the master of replicas", table->label);
        return error_hint(err, "drop the replicas' sets first; `spillway status %s` shows them",
                          shell_word(target->label).text);
    }
    return true;
}
