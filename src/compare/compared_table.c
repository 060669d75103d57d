#include "compare/compared_table.h"

#include <strings.h>

#include "db/sql/lexer.h"

/* Any function without arguments counts as volatile, since its result cannot come from the row. */
static bool calls_volatile_function(const struct db *db, const char *text)
{
    static const char *const words[] = {"CURRENT_TIMESTAMP",
                                        "CURRENT_DATE",
                                        "CURRENT_TIME",
                                        "LOCALTIME",
                                        "LOCALTIMESTAMP",
                                        "UTC_TIMESTAMP",
                                        "UTC_DATE",
                                        "UTC_TIME",
                                        "CURRENT_USER",
                                        "NOW",
                                        "SYSDATE",
                                        "RAND",
                                        "RANDOM",
                                        "RANDOMBLOB",
                                        "NEXTVAL",
                                        NULL};
    const struct dialect *dialect = &db->driver->dialect;
    struct token last = {.start = ""};
    bool found = false;
    for (struct token token; text != NULL && !token_ends_text(token = lexer_next(&dialect->syntax, &text));
         last = token) {
        found |= token_is_any(token, words) || (*last.start == '(' && *token.start == ')') ||
                 (token.kind == TOKEN_STRING && strncasecmp(token.start, "'now'", token.length) == 0);
    }
    return found;
}

/* Whether the SQL may give another result when it is evaluated on the same row again. */
static bool is_unrepeatable(const struct db *db, const struct table *source, const char *text)
{
    const struct filter_sql alone = {source, .predicate = text};
    bool found = calls_volatile_function(db, text);
    for (enum own_column own = OWN_COMMITSEQ; own <= OWN_LOGMARKER; own++) {
        found |= filter_sql_mentions(db, &alone, own_column_describe(own).name);
    }
    for (size_t i = 0; i < source->column_count; i++) {
        found |= filter_sql_mentions_image(db, &alone, i);
    }
    return found;
}

static const char *skip_reason_of_type(const struct member *member, const struct registration *registration)
{
    bool reads_ccd = registration != NULL && registration->structure == SOURCE_CCD;
    return member->type->aggregates           ? "an aggregate has a row for each cycle, which the source does not keep"
           : !member->condensed               ? "it keeps every change, and the source has only its present rows"
           : !member->complete                ? "it is not complete: it has only the rows that have changed"
           : member->change_predicate != NULL ? "its uow_cd_predicates pick changes, and not rows"
           : reads_ccd && !(registration->condensed && registration->complete)
               ? "its source is a CCD table that is not both condensed and complete"
               : NULL;
}

static bool is_comparable(const struct db *source, const struct projection *projection,
                          const struct mapped_column *column)
{
    struct value_source pick = projection->needs_transform ? projection->value_sources[column->index]
                                                           : (struct value_source){FROM_AFTER_IMAGE, column->index};
    size_t stored = projection->source->column_count;
    return pick.from == FROM_AFTER_IMAGE &&
           (pick.index < stored ||
            !is_unrepeatable(source, projection->source, projection->filter.computations[pick.index - stored].sql));
}

/* Spaces at the end are padding only if the source's type pads too. */
static enum canonical_form choose_meaning(const struct compare_context *context, const struct member *member,
                                          const struct mapped_column *column)
{
    if (member_is_two_way(member)) {
        return canonical_form_shared(context->source, context->target, column->source, column->target);
    }
    enum canonical_form meaning = canonical_form_of(context->source, context->target, column);
    return meaning == CANONICAL_PADDED_TEXT && column->source->form != FORM_PADDED ? CANONICAL_TEXT : meaning;
}

static void choose_columns(const struct compare_context *context, struct compared_table *compared, bool of_key,
                           struct arena *arena)
{
    const struct mapping *mapping = &compared->mapping;
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        if (column->is_key != of_key) {
            continue;
        }
        if (is_comparable(context->source, &compared->projection, column)) {
            *ARENA_PUSH(arena, compared->columns, compared->column_count) =
                (struct compared_column){column, choose_meaning(context, compared->member, column)};
        } else if (of_key) {
            compared->skip_reason = "its key is computed from more than the source's row";
        } else if (!column->source->bookkeeping) {
            *ARENA_PUSH(arena, compared->skipped_columns, compared->skipped_column_count) = column->target->name;
        }
    }
}

/* The mapping leaves out the columns that the target generates, but they too must hold the source's values. */
static void choose_generated_columns(const struct compare_context *context, struct compared_table *compared,
                                     struct arena *arena)
{
    const struct projection *projection = &compared->projection;
    const struct mapping *mapping = &compared->mapping;
    compared->first_generated = compared->column_count;
    for (size_t i = 0; i < projection->layout.column_count; i++) {
        size_t index = projection->needs_transform ? i : projection->value_sources[i].index;
        int place = table_find_column(mapping->target, projection->layout.columns[i].name,
                                      context->target->driver->dialect.ignores_case);
        if (mapping->target->columns[place].generated && projection->value_sources[i].from == FROM_AFTER_IMAGE) {
            struct mapped_column *column = ARENA_NEW(arena, struct mapped_column, 1);
            *column = (struct mapped_column){index, &mapping->source->columns[index],
                                             .target = &mapping->target->columns[place]};
            *ARENA_PUSH(arena, compared->columns, compared->column_count) =
                (struct compared_column){column, canonical_form_of(context->source, context->target, column)};
        }
    }
}

static void make_own_mapping(const struct db *target, struct compared_table *compared, struct arena *arena)
{
    const struct mapping *mapping = &compared->mapping;
    struct table *rows = (struct table *)arena_copy(arena, mapping->source, sizeof *rows);
    struct mapping *own = &compared->own_mapping;
    rows->columns = (struct column *)arena_copy(arena, rows->columns, rows->column_count * sizeof *rows->columns);
    *own = (struct mapping){rows,
                            mapping->target,
                            ARENA_NEW(arena, struct mapped_column, mapping->column_count),
                            mapping->column_count,
                            mapping->keyed,
                            .encoding = target->driver->dialect.own_encoding};
    for (size_t i = 0; i < mapping->column_count; i++) {
        struct column *column = &rows->columns[mapping->columns[i].index];
        *column = column->bookkeeping ? *column : *mapping->columns[i].target;
        own->columns[i] = mapping->columns[i];
        own->columns[i].source = column;
    }
}

void compared_table_prepare(const struct compare_context *context, const struct registration *registration,
                            struct arena *arena, struct compared_table *compared)
{
    struct mapping *mapping = &compared->mapping;
    compared->skip_reason = skip_reason_of_type(compared->member, registration);
    compared->replaces_unfit = context->set->replace_unfit && mapping->encoding == ENCODING_MODEL;
    compared->present_rows =
        registration != NULL && registration->structure == SOURCE_CCD ? "ibmsnap_operation <> 'D'" : "1 = 1";
    /* Binary values could be neither compared across types nor shown. */
    if (mapping->encoding == ENCODING_ENGINE_BINARY) {
        mapping->encoding = context->source->driver->dialect.own_encoding;
    }
    mapping->overlaps = true;
    make_own_mapping(context->target, compared, arena);
    choose_columns(context, compared, true, arena);
    compared->key_count = compared->column_count;
    choose_columns(context, compared, false, arena);
    choose_generated_columns(context, compared, arena);
    if (is_unrepeatable(context->source, compared->projection.source, compared->member->predicate)) {
        compared->skip_reason =
            "its predicate depends on more than the source's row, such as the time or a before image";
    }
}

bool compared_table_make(const struct compare_context *context, const struct compare_catalogs *catalogs,
                         const struct member *member, struct arena *arena, struct compared_table *compared,
                         struct error *err)
{
    const struct registration *registration =
        registrations_find(&catalogs->registrations, member->source_schema, member->source_name);
    const struct table *source = schema_find(&catalogs->source, member->source_schema, member->source_name);
    const struct table *target = NULL;
    struct mapping *mapping = &compared->mapping;
    if (!fault_require_none(&member->fault, err)) {
        return false;
    }
    *compared = (struct compared_table){member, .skip_reason = skip_reason_of_type(member, registration)};
    if (source != NULL && member_is_logged(member) && source->kind == TABLE_PARTITION) {
        compared->skip_reason = "its source table has become a partition of another";
    } else if (source == NULL || (member_is_logged(member) && source->kind == TABLE_VIEW)) {
        compared->skip_reason = "its source table was dropped or renamed";
    }
    if (compared->skip_reason != NULL) {
        return true;
    }
    if (!table_map_find_source(context->source, &catalogs->source, member, arena, &source, err) ||
        !table_map_find_target(context->target, &catalogs->target, member, arena, &target, err) ||
        !projection_make(context->source, context->target, source, member, arena, &compared->projection, err) ||
        !table_map_build_mapping(context->source, context->target, &compared->projection, target, arena, mapping,
                                 err)) {
        return false;
    }
    compared_table_prepare(context, registration, arena, compared);
    return true;
}
