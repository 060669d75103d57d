#include "define/ddl/objects/follow_types.h"

#include "base/log.h"
#include "catalog/dropped_columns.h"
#include "catalog/stored_schema.h"

static const struct type_driver *types_of(const struct object_records *records)
{
    return records->source->driver->objects != NULL ? records->source->driver->objects->types : NULL;
}

static struct sequence end_of(const json_t *spelling)
{
    struct sequence end = {0};
    const char *text = json_string_value(json_array_get(spelling, 0));
    return text != NULL && sequence_parse(text, &end) ? end : (struct sequence){0};
}

/* Whether each value of a user-defined type reaches the target as it is, in a column of that very type. */
static bool is_copied_as_typed(const struct member *member, const struct table *source, const struct table *target)
{
    bool is_copied = target != NULL && member->predicate == NULL && member->change_predicate == NULL &&
                     member->feed != FEED_VIEW && !member->type->aggregates;
    for (size_t i = 0; is_copied && i < member->column_count; i++) {
        int from = table_find_column(source, member->columns[i].expression, false);
        int to = table_find_column(target, member->columns[i].target_name, false);
        is_copied = !column_is_computed(&member->columns[i]) && to >= 0 &&
                    ((from >= 0 && source->columns[from].built_in) ||
                     (from >= 0 ? text_equal(source->columns[from].base_type, target->columns[to].base_type)
                                : !target->columns[to].built_in));
    }
    return is_copied;
}

/* A type that serves another source's tables too must keep their labels. */
static bool has_one_source(const struct object_records *records, bool *has_one, struct error *err)
{
    int64_t count = 0;
    bool ok = db_number(records->target, &count, err, "SELECT count(DISTINCT source_id) FROM %C", "spillway_position");
    *has_one = count <= 1;
    return ok;
}

/* The types must still be as described at the mark, so that no change before it can have a later spelling. */
static bool mark_source(const struct object_records *records, const struct schema *described, struct sequence *mark,
                        struct error *err)
{
    struct db *source = records->source;
    struct schema tables;
    if (!source->driver->source->mark_present(source, records->epoch, mark, err) ||
        !db_describe(source, records->arena, &tables, err)) {
        return false;
    }
    for (size_t i = 0; i < records->count; i++) {
        const struct member *member = records->items[i].member;
        const struct table *then = schema_find(described, member->source_schema, member->source_name);
        const struct table *now = schema_find(&tables, member->source_schema, member->source_name);
        if (then != NULL && (now == NULL || !text_equal(now->user_types, then->user_types))) {
            return error_set(err, ERROR_RESTART, "the source's types have changed");
        }
    }
    return true;
}

static void add_spelling(struct object_record *record, struct sequence end, json_t *former)
{
    const json_t *old = json_object_get(record->json, "spellings");
    json_t *spellings = json_array();
    for (size_t i = 0; i < json_array_size(old); i++) {
        if (sequence_before(record->position, end_of(json_array_get(old, i)))) {
            json_array_append(spellings, json_array_get(old, i));
        }
    }
    json_array_append_new(spellings, json_pack("[s, O]", sequence_text(end).text, former));
    json_object_set_new(record->json, "spellings", spellings);
}

static void keep_oldest(struct object_record *record, const char *key, json_t *types)
{
    if (types != NULL && json_object_get(record->json, key) == NULL) {
        json_object_set(record->json, key, types);
    }
}

struct loosening {
    struct object_records *records;
    const struct schema *source_tables;
    const struct registrations *registrations;
    struct sequence mark;
};

static bool plan_at_target(struct object_records *records, struct object_record *record, const struct table *source,
                           const json_t *present, struct plan *plan, bool *needs_refresh, struct error *err)
{
    json_t *ignored = json_object_get(record->json, "ignored");
    json_t *former = ignored != NULL ? ignored : json_object_get(record->json, "types");
    const struct type_versions versions = {former, present};
    const struct table *target = NULL;
    bool may_respell = false;
    if (!has_one_source(records, &may_respell, err) || !object_record_find_target(records, record, &target, err) ||
        !types_of(records)->plan_loosening(records->target, records->source, source, versions,
                                           may_respell && ignored == NULL, plan, needs_refresh, err)) {
        return false;
    }
    *needs_refresh |=
        types_of(records)->compare(versions) == TYPES_RESPELLED && !is_copied_as_typed(record->member, source, target);
    keep_oldest(record, "untightened", may_respell ? former : NULL);
    json_object_del(record->json, "ignored");
    return true;
}

static bool loosen(struct loosening *loosening, struct object_record *record, const struct table *source,
                   json_t *present, struct error *err)
{
    struct object_records *records = loosening->records;
    json_t *former = json_object_get(record->json, "types");
    bool is_same_engine = records->source->driver == records->target->driver;
    bool alters = is_same_engine && object_record_may_alter(records, record);
    if (json_equal(former, present) && !(alters && json_object_get(record->json, "ignored") != NULL)) {
        return true;
    }
    enum type_change change = types_of(records)->compare((struct type_versions){former, present});
    bool needs_refresh = change >= (alters ? TYPES_REWRITTEN : TYPES_RESPELLED) ||
                         (former != NULL && json_integer_value(json_object_get(former, "digest")) !=
                                                json_integer_value(json_object_get(present, "digest")));
    struct plan plan = {0};
    bool ok = !alters || plan_at_target(records, record, source, present, &plan, &needs_refresh, err);
    keep_oldest(record, "ignored", is_same_engine && !alters ? former : NULL);
    if (ok && needs_refresh) {
        json_object_del(record->json, "spellings");
        ok = object_record_note_gap(records, record, "a type of one of its columns was altered", err);
    } else if (ok && former != NULL && records->epoch != 0 && member_is_logged(record->member)) {
        ok =
            !sequence_is_zero(loosening->mark) || mark_source(records, loosening->source_tables, &loosening->mark, err);
        add_spelling(record, loosening->mark, former);
    }
    json_object_set(record->json, "types", present);
    if (!ok) {
        plan_free(&plan);
    }
    if (ok && object_record_run(records, record, &plan, err)) {
        return true;
    }
    if (object_ddl_was_refused(err)) {
        error_hint(err, "make that change at the target yourself, or remove what prevents it");
    }
    return error_wrap(err, "altering the types of target table %s to match its source's", record->member->target_name);
}

/* JSON cannot hold labels that are not UTF-8. Any change to such types causes a refresh. */
static json_t *parse_types(const struct table *source)
{
    json_t *types = json_loads(source->user_types != NULL ? source->user_types : "{}", 0, NULL);
    return types != NULL ? types : json_pack("{s:I}", "digest", (json_int_t)(text_hash(source->user_types, 0) >> 16));
}

/* A kept column's type must accept its unapplied values, both before and after the drop reaches the member. */
static bool add_dropped_types(const struct loosening *loosening, const struct object_record *record,
                              const struct table *source, json_t *present, struct error *err)
{
    const struct object_records *records = loosening->records;
    const struct member *member = record->member;
    if (!member_is_history(member) || records->source->driver != records->target->driver ||
        !object_record_may_alter(records, record)) {
        return true;
    }
    const struct registration *registration =
        registrations_find(loosening->registrations, source->schema, source->name);
    const struct table *const earlier[] = {
        stored_schema_decode(member->stored_schema, source->schema, source->name, records->arena),
        dropped_columns_append(source, registration != NULL ? registration->dropped_columns : NULL, records->arena)};
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(earlier); i++) {
        for (size_t j = 0; ok && earlier[i] != NULL && earlier[i]->id == source->id && j < earlier[i]->column_count;
             j++) {
            const struct column *column = &earlier[i]->columns[j];
            ok = table_find_number(source, column->number) >= 0 ||
                 types_of(records)->add_dropped(records->source, json_object_get(record->json, "types"), column,
                                                present, err);
        }
    }
    return ok;
}

static bool loosen_table(struct loosening *loosening, struct object_record *record, struct error *err)
{
    const struct table *source =
        schema_find(loosening->source_tables, record->member->source_schema, record->member->source_name);
    bool has_types = json_object_get(record->json, "types") != NULL;
    if (record->json == NULL || source == NULL || (source->user_types == NULL && !has_types)) {
        return true;
    }
    /* The table has been seen before, and had only built-in types. */
    if (!has_types && json_object_size(record->json) > 0) {
        json_object_set_new(record->json, "types", json_object());
    }
    json_auto_t *present = parse_types(source);
    return add_dropped_types(loosening, record, source, present, err) &&
           loosen(loosening, record, source, present, err);
}

static bool is_known(const struct object_record *record)
{
    return json_object_size(json_object_get(record->json, "types")) > 0;
}

/* Only a table that had a type before can tell a renamed label from a new one, so those go first. */
bool follow_types_loosen(struct object_records *records, const struct schema *source_tables,
                         const struct registrations *registrations, struct error *err)
{
    struct loosening loosening = {records, source_tables, registrations, .mark = {0}};
    bool ok = true;
    for (int pass = 0; types_of(records) != NULL && pass < 2; pass++) {
        for (size_t i = 0; ok && i < records->count; i++) {
            ok = is_known(&records->items[i]) != (pass == 0) || loosen_table(&loosening, &records->items[i], err);
        }
    }
    return ok;
}

bool follow_types_is_pending(const struct object_record *record)
{
    return json_object_get(record->json, "untightened") != NULL;
}

bool follow_types_tighten(struct object_records *records, struct object_record *record, struct error *err)
{
    const struct type_versions versions = {json_object_get(record->json, "untightened"),
                                           json_object_get(record->json, "types")};
    struct plan plan = {0};
    if (versions.former == NULL) {
        return true;
    }
    if (!types_of(records)->plan_tightening(records->target, versions, &plan, err)) {
        plan_free(&plan);
        return false;
    }
    json_object_del(record->json, "untightened");
    if (object_record_run(records, record, &plan, err)) {
        return true;
    }
    if (!object_ddl_was_refused(err)) {
        return false;
    }
    log_warning("set %s: the types of target table %s allow more than its source's: %s", records->set->name,
                record->member->target_name, err->message);
    json_object_del(record->json, "untightened");
    return object_record_run(records, record, &plan, err);
}

struct sequence follow_types_spelled_until(const struct object_record *record)
{
    const json_t *spellings = json_object_get(record->json, "spellings");
    return end_of(json_array_get(spellings, json_array_size(spellings) - 1));
}

bool follow_types_respell(const struct object_records *records, const struct object_record *record,
                          const struct table *table, struct sequence sequence, struct value *row, struct arena *arena)
{
    const json_t *spellings = json_object_get(record->json, "spellings");
    const json_t *present = json_object_get(record->json, "types");
    size_t first = 0;
    while (first + 1 < json_array_size(spellings) &&
           sequence_before(end_of(json_array_get(spellings, first)), sequence)) {
        first++;
    }
    const json_t *next = json_array_get(json_array_get(spellings, first + 1), 1);
    const struct type_versions logged = {json_array_get(json_array_get(spellings, first), 1),
                                         next != NULL ? next : present};
    bool ok = true;
    for (size_t i = 0; ok && i < table->column_count; i++) {
        ok = types_of(records)->respell(logged, present, &table->columns[i], &row[i], arena);
    }
    return ok;
}
