#include "apply/core/definition.h"

const struct throttle_policy definition_throttle = {.factor = 2};

static bool read_rows(struct definition *definition, struct db *control, struct arena *arena, struct error *err)
{
    const struct definition_key *key = &definition->key;
    struct set *sets = NULL;
    size_t count = 0;
    if (!(key->is_to_master ? sets_read_to_master : sets_read)(control, key->qualifier, key->name, arena, &sets, &count,
                                                               err)) {
        return false;
    }
    /* The direction to the master runs whenever the other one does. */
    if (count == 1 && key->is_to_master) {
        sets->activate = SET_ACTIVE;
        sets->timing = (struct timing){0};
    }
    if (count != 1 || sets->activate == SET_INACTIVE) {
        return true;
    }
    definition->set = *sets;
    definition->is_active = members_read(control, sets, arena, &definition->members, &definition->member_count, err) &&
                            set_statements_read(control, sets, arena, &definition->statements, err);
    return definition->is_active;
}

static uint64_t hash_all(const char *const *texts, size_t text_count, const int64_t *numbers, size_t number_count,
                         uint64_t hash)
{
    for (size_t i = 0; i < text_count; i++) {
        hash = text_hash(texts[i], hash);
    }
    struct value bytes = value_bytes(VALUE_BLOB, numbers, number_count * sizeof *numbers);
    return value_hash(&bytes, hash);
}

static uint64_t hash_member(const struct member *member, uint64_t hash)
{
    const char *texts[] = {member->target_name,      member->source_name, member->predicate,
                           member->change_predicate, member->signature,   member->fault.message};
    const int64_t numbers[] = {member->generation,
                               member->type->structure,
                               member->condensed,
                               member->complete,
                               member->feed,
                               member->state == MEMBER_WAITING,
                               member->state == MEMBER_DROPPED};
    for (size_t i = 0; i < member->column_count; i++) {
        hash = 3 * hash + member->columns[i].is_key;
    }
    return hash_all(texts, COUNT_OF(texts), numbers, COUNT_OF(numbers), member_hash_columns(member, hash));
}

uint64_t definition_hash_set(const struct set *set)
{
    const char *texts[] = {set->id,           set->route,         set->source_server, set->target_server,
                           set->timing.event, set->fault.message, set->ccd_schema};
    const int64_t numbers[] = {set->activate,       set->fire_triggers,   set->replace_unfit,   set->generation,
                               set->has_synchpoint, set->timing.interval, set->timing.blocking, set->on_conflict,
                               set->on_ddl,         set->structure};
    return hash_all(texts, COUNT_OF(texts), numbers, COUNT_OF(numbers), 0);
}

static uint64_t digest_of(const struct definition *definition)
{
    uint64_t hash = definition_hash_set(&definition->set);
    for (size_t i = 0; i < definition->member_count; i++) {
        hash = hash_member(&definition->members[i], hash);
    }
    for (size_t i = 0; i < definition->statements.count; i++) {
        const struct set_statement *statement = &definition->statements.items[i];
        hash = text_hash(statement->sql, text_hash(statement->accepted, hash + statement->moment));
    }
    return hash | 1;
}

static bool require_valid(const struct definition *definition, struct error *err)
{
    bool ok = fault_require_none(&definition->set.fault, err);
    for (size_t i = 0; ok && i < definition->member_count; i++) {
        ok = fault_require_none(&definition->members[i].fault, err);
    }
    for (size_t i = 0; ok && i < definition->statements.count; i++) {
        ok = fault_require_none(&definition->statements.items[i].fault, err);
    }
    return ok;
}

static bool accept_refresh_request(struct set *set, struct db *control, struct arena *arena, struct error *err)
{
    if (!set_asks_for_refresh(set)) {
        return true;
    }
    set->generation++;
    set->has_synchpoint = true;
    return db_run(control, err, "UPDATE %C SET generation = %l, synchpoint = %P WHERE %R", "ibmsnap_subs_set",
                  set->generation, &(struct sequence){0}, set_condition(control, set, arena));
}

bool definition_read(struct definition *definition, struct db *control, struct arena *arena, struct error *err)
{
    bool ok = read_rows(definition, control, arena, err) &&
              (!definition->is_active ||
               (require_valid(definition, err) && accept_refresh_request(&definition->set, control, arena, err)));
    definition->digest = ok && definition->is_active ? digest_of(definition) : 0;
    return ok;
}

bool definition_check(struct definition *definition, struct db *control, bool at_once, struct error *err)
{
    if (!at_once && !throttle_is_due(&definition->checks)) {
        return true;
    }
    int64_t start = clock_steady();
    SCOPED(arena_free) struct arena arena = {0};
    struct definition present = {.key = definition->key};
    bool ok = read_rows(&present, control, &arena, err) &&
              (digest_of(&present) == definition->digest || error_set(err, ERROR_RESTART, "its definition changed"));
    throttle_record(&definition->checks, &definition_throttle, start, (int64_t)arena.used);
    return ok;
}
