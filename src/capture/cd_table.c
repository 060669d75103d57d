#include "capture/cd_table.h"

#include <ctype.h>
#include <inttypes.h>

#include "catalog/tables.h"

static size_t before_image_count(const struct table *source)
{
    return table_is_keyed(source) ? source->key_count : 0;
}

static const char *before_image_name(const struct db *db, const char *prefix, const char *name, struct arena *arena)
{
    const char *whole = arena_format(arena, "%s%s", prefix, name);
    return arena_copy(arena, whole, text_clip(whole, db->driver->dialect.longest_name));
}

/* A type of the application's is staged as text: depending on it would keep the application from changing it. */
static struct column data_column(const struct db *db, const struct column *source, const char *name)
{
    return (struct column){.name = name,
                           .kind = KIND_ANY,
                           .type = !source->built_in             ? db->driver->dialect.types[KIND_OTHER]
                                   : source->staged_type != NULL ? source->staged_type
                                                                 : source->base_type};
}

const struct table *cd_table_describe(const struct db *capture, const struct registration *registration,
                                      const struct table *source, struct arena *arena)
{
    static const struct column own[] = {
        [CD_COMMITSEQ] = {.name = "ibmsnap_commitseq", .kind = KIND_BLOB},
        [CD_INTENTSEQ] = {.name = "ibmsnap_intentseq", .kind = KIND_INTEGER},
        [CD_OPERATION] = {.name = "ibmsnap_operation", .kind = KIND_TEXT},
        [CD_LOGMARKER] = {.name = "ibmsnap_logmarker", .kind = KIND_TIME},
    };
    struct table *table = ARENA_NEW(arena, struct table, 1);
    *table = (struct table){.schema = capture->control_schema,
                            .name = db_control_table(capture, registration->cd_table, arena),
                            .label = registration->cd_table};
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        *ARENA_PUSH(arena, table->columns, table->column_count) =
            (struct column){.name = own[i].name,
                            .kind = own[i].kind,
                            .type = db_control_type(capture, own[i].kind, true),
                            .bookkeeping = true};
    }
    for (size_t i = 0; i < source->column_count; i++) {
        const char *name = source->columns[i].name;
        bool taken = table_name_is_ours(name);
        *ARENA_PUSH(arena, table->columns, table->column_count) =
            data_column(capture, &source->columns[i], taken ? arena_format(arena, "spillway_column_%zu", i + 1) : name);
    }
    for (size_t i = 0; i < before_image_count(source); i++) {
        const struct column *key = &source->columns[source->key[i]];
        const char *name = before_image_name(capture, registration->before_prefix, key->name, arena);
        bool taken = table_find_column(table, name, true) >= 0;
        *ARENA_PUSH(arena, table->columns, table->column_count) =
            data_column(capture, key, taken ? arena_format(arena, "spillway_before_%zu", i + 1) : name);
    }
    return table;
}

void cd_table_plan(struct db *capture, struct registration *registration, const struct table *source, struct plan *plan)
{
    enum {
        LONGEST_PLAIN = 28
    };
    const char *frame = db_control_table(capture, "spillway_cd__0123456789a", &plan->arena);
    size_t room = capture->driver->dialect.longest_name - strlen(frame);
    char *plain = arena_format(&plan->arena, "%.*s", room < LONGEST_PLAIN ? (int)room : LONGEST_PLAIN, source->name);
    for (char *at = plain; *at != '\0'; at++) {
        *at = isalnum((unsigned char)*at) ? (char)tolower((unsigned char)*at) : '_';
    }
    registration->generation = catalog_new_generation();
    registration->cd_table =
        arena_format(&plan->arena, "spillway_cd_%s_%" PRIx64, plain, (uint64_t)registration->generation);
    registration->before_prefix = "X";
    const struct table *table = cd_table_describe(capture, registration, source, &plan->arena);
    struct sql sql = {.db = capture};
    sql_add(&sql, "CREATE TABLE %T (", table);
    for (size_t i = 0; i < table->column_count; i++) {
        sql_add(&sql, "%R\n    %N %R%R", i > 0 ? "," : "", table->columns[i].name, table->columns[i].type,
                i == CD_INTENTSEQ && capture->driver->staging_index == NULL ? " PRIMARY KEY" : "");
    }
    sql_add(&sql, "\n)%R", capture->driver->dialect.table_options);
    plan_take(plan, STEP_JOINT, capture, &sql);
    if (capture->driver->staging_index != NULL) {
        plan_add(plan, STEP_JOINT, capture,
                 capture->driver->staging_index(capture, table, table->columns[CD_INTENTSEQ].name, &plan->arena));
    }
}

struct tap cd_table_tap(const struct db *db, const struct table *source)
{
    struct tap tap = {.table = source, .whole_rows = true, .encoding = db->driver->dialect.own_encoding};
    bool binary = db->driver->dialect.has_binary_encoding;
    for (size_t i = 0; i < source->column_count; i++) {
        tap.needs_generated |= source->columns[i].generated;
        binary &= source->columns[i].binary_safe;
    }
    tap.encoding = binary && !tap.needs_generated ? ENCODING_ENGINE_BINARY : tap.encoding;
    return tap;
}

bool segment_next_table(const char **contents, int64_t *generation, int64_t *rows)
{
    char *end = NULL;
    *generation = *contents != NULL ? strtoll(*contents, &end, 10) : 0;
    if (end == NULL || *end != ':') {
        return false;
    }
    *rows = strtoll(end + 1, &end, 10);
    *contents = end;
    return true;
}
