/* Derives a CD table's columns from its registration, and creates or widens the table. */
#include "capture/staging/cd_table.h"

#include <ctype.h>
#include <inttypes.h>

#include "catalog/dropped_columns.h"
#include "catalog/tables.h"

/* For a column whose natural name is taken or too long. The name stays the same when other columns are added. */
static const char *fallback_name(const char *stem, const char *name, struct arena *arena)
{
    return arena_format(arena, "spillway_%s_%016" PRIx64, stem, text_hash(name, 0));
}

/* A user-defined type is staged as text: a CD table that depended on it would keep the application from altering it. */
static struct column data_column(const struct db *db, const struct column *source, const char *name)
{
    return (struct column){.name = name,
                           .kind = KIND_ANY,
                           .type_id = source->type_id,
                           .type = !source->built_in             ? db->driver->dialect.types[KIND_OTHER]
                                   : source->staged_type != NULL ? source->staged_type
                                                                 : source->base_type};
}

static size_t add_column(const struct db *capture, const struct column *source, const char *name, struct table *table,
                         struct arena *arena)
{
    *ARENA_PUSH(arena, table->columns, table->column_count) = data_column(capture, source, name);
    return table->column_count - 1;
}

struct cd_layout *cd_table_describe(const struct db *capture, const struct registration *registration,
                                    const struct table *source, struct arena *arena)
{
    source = dropped_columns_append(source, registration->dropped_columns, arena);
    const bool *registered = table_match_signature(source, registration->signature, arena);
    if (registered == NULL || registration->cd_table == NULL) {
        return NULL;
    }
    struct cd_layout *layout = ARENA_NEW(arena, struct cd_layout, 1);
    *layout = (struct cd_layout){{.schema = capture->control_schema,
                                  .name = control_schema_table(capture, registration->cd_table, arena),
                                  .label = registration->cd_table},
                                 ARENA_NEW(arena, size_t, source->column_count),
                                 ARENA_NEW(arena, size_t, source->column_count)};
    struct table *table = &layout->table;
    for (enum own_column own = OWN_COMMITSEQ; own <= OWN_LOGMARKER; own++) {
        struct column *column = ARENA_PUSH(arena, table->columns, table->column_count);
        *column = own_column_describe(own);
        *column = (struct column){.name = column->name,
                                  .kind = column->kind,
                                  .type = db_control_type(capture, column->kind, true),
                                  .bookkeeping = true};
    }
    for (size_t i = 0; i < source->column_count; i++) {
        const char *name = source->columns[i].name;
        if (registered[i]) {
            layout->after[i] =
                add_column(capture, &source->columns[i],
                           table_name_is_ours(name) ? fallback_name("column", name, arena) : name, table, arena);
        }
    }
    /* An update of a table without a key is staged as a delete and an insert. */
    for (size_t i = 0; table_is_keyed(source) && i < source->column_count; i++) {
        if (registered[i] && (registration->before_images != IMAGES_OF_KEY || table_key_includes(source, i))) {
            const char *name = arena_format(arena, "%s%s", registration->before_prefix, source->columns[i].name);
            bool taken =
                strlen(name) > capture->driver->dialect.longest_name || table_find_column(table, name, true) >= 0;
            layout->before[i] = add_column(capture, &source->columns[i],
                                           taken ? fallback_name("before", name, arena) : name, table, arena);
        }
    }
    return layout;
}

const char *cd_table_definition(const struct db *capture, const struct cd_layout *layout, struct arena *arena)
{
    const struct table *table = &layout->table;
    struct sql sql = {.db = capture};
    for (size_t i = 0; i < table->column_count; i++) {
        sql_add(&sql, "%R\n    %N %R%R", i > 0 ? "," : "(", table->columns[i].name, table->columns[i].type,
                i == CD_INTENTSEQ && capture->driver->storage->range_index == NULL ? " PRIMARY KEY" : "");
    }
    sql_add(&sql, "\n)%R", capture->driver->dialect.table_options);
    return sql_finish(&sql, arena);
}

static bool keeps_column(const struct cd_layout *layout, size_t column, const struct cd_layout *wider,
                         size_t counterpart)
{
    return column == 0 ||
           (counterpart != 0 && text_equal(layout->table.columns[column].name, wider->table.columns[counterpart].name));
}

void cd_table_plan_additions(struct db *capture, const struct cd_layout *layout, const struct cd_layout *wider,
                             struct plan *plan)
{
    for (size_t i = CD_FIRST_COLUMN; i < wider->table.column_count; i++) {
        const struct column *column = &wider->table.columns[i];
        if (table_find_column(&layout->table, column->name, false) < 0) {
            plan_add_column(plan, capture, &layout->table, column->name, column->type);
        }
    }
}

bool cd_table_plan_widening(struct db *capture, const struct cd_layout *layout, const struct cd_layout *wider,
                            const struct table *source, struct plan *plan)
{
    for (size_t i = 0; i < source->column_count; i++) {
        if (!keeps_column(layout, layout->after[i], wider, wider->after[i]) ||
            !keeps_column(layout, layout->before[i], wider, wider->before[i])) {
            return false;
        }
    }
    cd_table_plan_additions(capture, layout, wider, plan);
    return true;
}

bool cd_table_check_width(const struct db *capture, const struct cd_layout *layout, const struct table *source,
                          struct error *err)
{
    const struct table *table = &layout->table;
    if (table->column_count > capture->driver->dialect.most_columns) {
        error_set(err, ERROR_STOP,
                  "the CD table of %s would have %zu columns, with its before images and Spillway's own, and the limit "
                  "at %s is %zu",
                  source->label, table->column_count, capture->label, capture->driver->dialect.most_columns);
        return error_hint(err,
                          "register fewer with `spillway source add %s %s --columns ...`, or take the direct route",
                          source_arguments(capture).text, shell_word(source->label).text);
    }
    return true;
}

bool cd_table_widen(struct db *capture, const struct registration *registration, const struct registration *wider,
                    const struct table *source, bool *can, struct error *err)
{
    SCOPED(plan_free) struct plan plan = {0};
    const struct cd_layout *layout = cd_table_describe(capture, wider, source, &plan.arena);
    *can = cd_table_plan_widening(capture, cd_table_describe(capture, registration, source, &plan.arena), layout,
                                  source, &plan);
    plan_sql(&plan, capture,
             "UPDATE %C SET signature = %S, before_images = %S, revision = revision + 1 WHERE generation = %l AND "
             "signature = %S AND upper(before_images) = %S",
             "ibmsnap_register", wider->signature, arena_format(&plan.arena, "%c", wider->before_images),
             registration->generation, registration->signature,
             arena_format(&plan.arena, "%c", registration->before_images));
    return !*can || (cd_table_check_width(capture, layout, source, err) && plan_run(&plan, err)) ||
           error_wrap(err, "adding columns to the CD table of %s", source->label);
}

const char *cd_table_name(const struct db *capture, const struct table *source, uint64_t number, struct arena *arena)
{
    enum {
        LONGEST_PLAIN = 28
    };
    const char *frame = control_schema_table(capture, "spillway_cd__0123456789a", arena);
    size_t room = capture->driver->dialect.longest_name - strlen(frame);
    char *plain = arena_format(arena, "%.*s", room < LONGEST_PLAIN ? (int)room : LONGEST_PLAIN, source->name);
    for (char *at = plain; *at != '\0'; at++) {
        *at = isalnum((unsigned char)*at) ? (char)tolower((unsigned char)*at) : '_';
    }
    return arena_format(arena, "spillway_cd_%s_%" PRIx64, plain, number & UINT64_C(0xfffffffffff));
}

void cd_table_plan_creation(struct db *capture, const struct cd_layout *layout, struct plan *plan)
{
    const struct table *table = &layout->table;
    plan_sql(plan, capture, "CREATE TABLE IF NOT EXISTS %T %R", table,
             cd_table_definition(capture, layout, &plan->arena));
    if (capture->driver->storage->range_index != NULL) {
        plan_add(plan, STEP_JOINT, capture,
                 capture->driver->storage->range_index->create_sql(capture, table, table->columns[CD_INTENTSEQ].name,
                                                                   &plan->arena));
    }
}

bool cd_table_plan(struct db *capture, struct registration *registration, const struct table *source, struct plan *plan,
                   struct error *err)
{
    registration->generation = catalog_new_generation();
    registration->cd_table = cd_table_name(capture, source, (uint64_t)registration->generation, &plan->arena);
    registration->before_prefix = "X";
    const struct cd_layout *layout = cd_table_describe(capture, registration, source, &plan->arena);
    if (!cd_table_check_width(capture, layout, source, err)) {
        return false;
    }
    cd_table_plan_creation(capture, layout, plan);
    return true;
}

struct source_table cd_table_source_table(const struct db *db, const struct table *source)
{
    struct source_table source_table = {.table = source, .encoding = db->driver->dialect.own_encoding};
    bool binary = db->driver->dialect.has_binary_encoding;
    for (size_t i = 0; i < source->column_count; i++) {
        source_table.needs_generated |= source->columns[i].generated;
        binary &= source->columns[i].binary_safe;
    }
    source_table.encoding = binary && !source_table.needs_generated ? ENCODING_ENGINE_BINARY : source_table.encoding;
    return source_table;
}

bool cd_table_add_source_table(const struct db *db, const struct table *source, struct source_table *source_tables,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (source_tables[i].table == source) {
            return false;
        }
    }
    source_tables[count] = cd_table_source_table(db, source);
    return true;
}

bool segment_next_pair(const char **list, int64_t *first, int64_t *second)
{
    char *end = NULL;
    *first = *list != NULL ? strtoll(*list, &end, 10) : 0;
    if (end == NULL || *end != ':') {
        return false;
    }
    *second = strtoll(end + 1, &end, 10);
    *list = end;
    return true;
}
