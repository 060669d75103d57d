#include "admin/asnclp/export/print.h"

#include <ctype.h>
#include <inttypes.h>

#include "admin/asnclp/script.h"
#include "base/clock.h"
#include "define/source/registration.h"

#define NEXT_LINE "\n    "

enum {
    LIST_WIDTH = 80
};

void print_name(struct buffer *out, const char *name)
{
    /* These are keywords in places where a name can stand. */
    static const char *const reserved[] = {"all", "before", "compute", "expression", "default", "nulls", NULL};
    if (islower((unsigned char)name[0]) && name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] == '\0' &&
        text_find_word(name, reserved, -1) < 0) {
        buffer_add_text(out, name);
    } else {
        script_add_quoted(out, name);
    }
}

static void print_keyword(struct buffer *out, const char *clause, const char *word)
{
    buffer_add_text(out, clause);
    for (const char *at = word; *at != '\0'; at++) {
        buffer_add_byte(out, toupper((unsigned char)*at));
    }
}

/* Without the default schema, a script suits other engines too. */
static void print_table(struct buffer *out, const struct db *db, const char *schema, const char *name)
{
    if (!text_equal(schema, db->driver->dialect.default_schema)) {
        print_name(out, schema);
        buffer_add_byte(out, '.');
    }
    print_name(out, name);
}

static void print_separator(struct buffer *out, size_t index)
{
    const char *line = memrchr(out->bytes, '\n', out->length);
    bool is_full = out->bytes + out->length - (line != NULL ? line : out->bytes) > LIST_WIDTH;
    buffer_add_text(out, index == 0 ? "(" : is_full ? "," NEXT_LINE "    " : ", ");
}

static void print_when(struct buffer *out, bool applies, const char *clause)
{
    buffer_add_text(out, applies ? clause : "");
}

static bool print_registered_columns(struct buffer *out, const struct db *source,
                                     const struct registration *registration, const struct table *table,
                                     struct arena *arena, struct error *err)
{
    const char *image = registration->before_images == IMAGES_ASKED ? " IMAGE BOTH" : "";
    if (registration->choice != CHOICE_LISTED) {
        print_when(out, image[0] != '\0', " COLS ALL IMAGE BOTH");
        return true;
    }
    const bool *registered = NULL;
    if (!registration_find_columns(source, registration, table, arena, &registered, err)) {
        return false;
    }
    buffer_add_text(out, NEXT_LINE "COLS ");
    for (size_t i = 0, count = 0; i < table->column_count; i++) {
        if (registered[i]) {
            print_separator(out, count++);
            print_name(out, table->columns[i].name);
            buffer_add_text(out, image);
        }
    }
    buffer_add_byte(out, ')');
    return true;
}

static bool is_keyless_partitioned(const struct table *table)
{
    return table->kind == TABLE_PARTITIONED && !table_is_keyed(table);
}

bool print_registration(struct buffer *out, const struct source_site *source, const struct registration *registration,
                        struct arena *arena, struct error *err)
{
    const struct table *table = schema_find(&source->tables, registration->schema, registration->name);
    bool is_ccd = registration->structure == SOURCE_CCD;
    buffer_add_text(out, "CREATE REGISTRATION (");
    print_table(out, source->data, registration->schema, registration->name);
    buffer_add_text(out, registration->refresh_only ? ") FULL REFRESH ONLY" : ") DIFFERENTIAL REFRESH");
    print_when(out, registration_is_of_log(registration) && registration->cd_table == NULL, " NO STAGE");
    if (!print_registered_columns(out, source->data, registration, table, arena, err)) {
        return false;
    }
    SCOPED(buffer_free) struct buffer options = {0};
    if (registration->conflict_level != CONFLICTS_STANDARD) {
        print_keyword(&options, " CONFLICT ", conflict_level_names[registration->conflict_level]);
    }
    print_when(&options, registration->changes_only, " CAPTURE CHANGES");
    print_when(&options, registration->splits_updates, " UPDATE AS DELETE INSERT ON");
    print_when(&options, !registration->recaptures, " FORWARDING OFF");
    print_when(&options, registration->disable_refresh, " FULL REFRESH OFF");
    print_when(&options, table_looks_like_ccd(table) && !is_ccd, " CCD OFF");
    print_when(&options, is_ccd, registration->complete ? " CCD ON COMPLETE ON" : " CCD ON COMPLETE OFF");
    print_when(&options, is_keyless_partitioned(table), " ALLOW KEYLESS PARTITIONS");
    buffer_add_format(out, "%s%s;\n", options.length > 0 ? NEXT_LINE "OPTIONS" : "", buffer_text(&options));
    return true;
}

static void print_opening(struct buffer *out, const char *opening, const struct set *set)
{
    buffer_add_format(out, "%s SETNAME ", opening);
    print_name(out, set->name);
    if (!text_equal(set->qualifier, DEFAULT_QUALIFIER)) {
        buffer_add_text(out, " APPLYQUAL ");
        print_name(out, set->qualifier);
    }
}

static void print_duration(struct buffer *out, const char *clause, int64_t duration)
{
    int64_t milliseconds = (duration + MILLISECOND / 2) / MILLISECOND;
    int64_t rounded = milliseconds * MILLISECOND;
    if (rounded % MINUTE == 0) {
        buffer_add_format(out, "%s%" PRId64, clause, (int64_t)(rounded / MINUTE));
    } else if (rounded % SECOND == 0) {
        buffer_add_format(out, "%s%" PRId64 "s", clause, (int64_t)(rounded / SECOND));
    } else {
        buffer_add_format(out, "%s%" PRId64 ".%03ds", clause, (int64_t)(rounded / SECOND), (int)(milliseconds % 1000));
    }
}

static void print_timing(struct buffer *out, const struct timing *timing)
{
    buffer_add_text(out, " TIMING");
    print_when(out, timing->event == NULL && timing->interval == 0, " CONTINUOUS");
    if (timing->event != NULL) {
        buffer_add_text(out, timing->interval > 0 ? " BOTH EVENT " : " EVENT ");
        print_name(out, timing->event);
    }
    if (timing->interval > 0) {
        print_duration(out, " INTERVAL ", timing->interval);
    }
    if (timing->blocking > 0) {
        print_duration(out, " BLOCKING ", timing->blocking);
    }
}

static const char *queue_url(const char *route, const struct queue_limits *limits, struct arena *arena)
{
    const struct {
        const char *name;
        int64_t value;
        const char *unit;
    } parameters[] = {
        {"max_bytes", limits->bytes, ""}, {"max_age", limits->age / SECOND, "s"}, {"replicas", limits->replicas, ""}};
    for (size_t i = 0; i < COUNT_OF(parameters); i++) {
        if (parameters[i].value != 0) {
            route = arena_format(arena, "%s%c%s=%" PRId64 "%s", route, strchr(route, '?') != NULL ? '&' : '?',
                                 parameters[i].name, parameters[i].value, parameters[i].unit);
        }
    }
    return route;
}

void print_set(struct buffer *out, const struct set *set, const char *queue_name, const struct queue_limits *limits,
               struct arena *arena)
{
    static const char *const activations[] = {[SET_INACTIVE] = "NO", [SET_ACTIVE] = "YES", [SET_ONCE] = "ONCE"};
    print_opening(out, "CREATE SUBSCRIPTION SET", set);
    print_keyword(out, " ACTIVATE ", activations[set->activate]);
    print_timing(out, &set->timing);
    if (route_is_queue(set->route)) {
        buffer_add_format(out, NEXT_LINE "ROUTE QUEUE %s URL ", queue_name);
        script_add_quoted(out, queue_url(set->route, limits, arena));
    } else {
        print_keyword(out, NEXT_LINE "ROUTE ", set->route);
    }
    if (set->on_conflict != CONFLICT_FORCE) {
        print_keyword(out, " ON CONFLICT ", conflict_policy_names[set->on_conflict]);
    }
    if (set->on_ddl != DDL_FOLLOW) {
        print_keyword(out, " ON DDL ", ddl_policy_names[set->on_ddl]);
    }
    if (set->structure != STRUCTURE_IDENTICAL) {
        print_keyword(out, " STRUCTURE ", structure_rule_names[set->structure]);
    }
    print_when(out, set->fire_triggers, " FIRE TRIGGERS ON");
    print_when(out, set->replace_unfit, " REPLACE UNFIT ON");
    buffer_add_text(out, ";\n");
}

/* Whether other members can read this member's table instead of the source's CD table. */
static bool member_is_internal(const struct set_site *site, const struct member *member)
{
    const struct registration *registration =
        registrations_find(&site->source.registrations, member->source_schema, member->source_name);
    return registration != NULL && db_same(site->source.data, site->target) &&
           member_has_target(member, registration->ccd_schema, registration->ccd_table);
}

static void print_type(struct buffer *out, const struct set_site *site, const struct member *member)
{
    static const char *const words[] = {[STRUCTURE_JOINED_CCD] = "CCD WITH UOW COLS ALL",
                                        [STRUCTURE_POINT_IN_TIME] = "PIT",
                                        [STRUCTURE_BASE_AGGREGATE] = "BASEAGGREGATE",
                                        [STRUCTURE_CHANGE_AGGREGATE] = "CHANGEAGGREGATE",
                                        [STRUCTURE_REPLICA] = "REPLICA",
                                        [STRUCTURE_CCD] = "CCD"};
    if (member->type->structure != STRUCTURE_COPY) {
        print_keyword(out, NEXT_LINE "TYPE ", words[member->type->structure]);
    }
    if (member->type->is_ccd) {
        print_keyword(out, " COMPLETE ", member->complete ? "ON" : "OFF");
        print_keyword(out, " CONDENSED ", member->condensed ? "ON" : "OFF");
        print_when(out, member_is_internal(site, member), " INTERNAL");
    }
}

static void print_column(struct buffer *out, const struct member_column *column)
{
    if (column_is_computed(column)) {
        buffer_add_text(out, "COMPUTE ");
        script_add_quoted(out, column->expression);
    } else {
        print_when(out, column->type == COLUMN_BEFORE, "BEFORE ");
        print_name(out, column->expression);
    }
    if (column->type != COLUMN_AFTER || !text_equal(column->target_name, column->expression)) {
        buffer_add_text(out, " TARGET ");
        print_name(out, column->target_name);
    }
}

/* Whether COLS ALL REGISTERED would give the member its leading columns, one for each source column. */
static bool starts_with_all(const struct member *member, const struct registration *registration,
                            const struct table *table)
{
    bool does = registration != NULL && registration->choice != CHOICE_LISTED &&
                registration->structure != SOURCE_CCD && member->choice != CHOICE_LISTED &&
                member->column_count >= table->column_count &&
                !(member->type->is_ccd && registration->before_images == IMAGES_ASKED);
    for (size_t i = 0; does && i < table->column_count; i++) {
        const struct member_column *column = &member->columns[i];
        does = column->type == COLUMN_AFTER && text_equal(column->expression, table->columns[i].name) &&
               text_equal(column->target_name, column->expression);
    }
    return does;
}

static void print_columns(struct buffer *out, const struct member *member, const struct registration *registration,
                          const struct table *table)
{
    bool has_all = starts_with_all(member, registration, table);
    size_t first = has_all ? table->column_count : 0;
    print_when(out, first < member->column_count,
               has_all ? NEXT_LINE "COLS ALL REGISTERED INCLUDE " : NEXT_LINE "COLS INCLUDE ");
    for (size_t i = first; i < member->column_count; i++) {
        print_separator(out, i - first);
        print_column(out, &member->columns[i]);
    }
    print_when(out, first < member->column_count, ")");
    if (member->choice != (!has_all ? CHOICE_LISTED : member_is_two_way(member) ? CHOICE_ALL : CHOICE_DEFAULT)) {
        print_keyword(out, " COLUMN CHOICE ", column_choice_names[member->choice]);
    }
}

/* Returns how many columns it printed. */
static size_t print_some_columns(struct buffer *out, const char *clause, const struct member *member,
                                 bool (*is_one)(const struct member_column *column))
{
    size_t count = 0;
    for (size_t i = 0; i < member->column_count; i++) {
        if (is_one(&member->columns[i])) {
            print_when(out, count == 0, clause);
            print_separator(out, count++);
            print_name(out, member->columns[i].target_name);
        }
    }
    print_when(out, count > 0, ")");
    return count;
}

static bool is_key(const struct member_column *column)
{
    return column->is_key;
}

static bool is_group(const struct member_column *column)
{
    return column->type != COLUMN_AGGREGATE;
}

/* Whether a statement without KEYS would give the member its current key. */
static bool has_default_key(const struct member *member, const struct table *table, struct arena *arena)
{
    bool *is_taken = ARENA_NEW(arena, bool, table->column_count);
    size_t count = 0;
    bool has = true;
    for (size_t i = 0; i < member->column_count; i++) {
        const struct member_column *column = &member->columns[i];
        int place = column->type == COLUMN_AFTER ? table_find_column(table, column->expression, false) : -1;
        bool would_be =
            place >= 0 && table_is_keyed(table) && table_key_includes(table, (size_t)place) && !is_taken[place];
        has &= column->is_key == would_be;
        if (would_be) {
            is_taken[place] = true;
            count++;
        }
    }
    return has && (!member->condensed || !table_is_keyed(table) || count == table->key_count);
}

static void print_predicate(struct buffer *out, const char *clause, const char *predicate)
{
    if (predicate != NULL) {
        buffer_add_text(out, clause);
        script_add_quoted(out, predicate);
    }
}

void print_member(struct buffer *out, const struct set_site *site, const struct member *member, struct arena *arena)
{
    const struct source_site *source = &site->source;
    const struct table *table = schema_find(&source->tables, member->source_schema, member->source_name);
    const struct registration *registration = registrations_find(&source->registrations, table->schema, table->name);
    struct pairing usual = pairing_default(source->data, site->target, table, &(struct text_list){0}, arena);
    print_opening(out, "CREATE MEMBER IN", &site->set);
    buffer_add_text(out, " SOURCE ");
    print_table(out, source->data, table->schema, table->name);
    if (!member_has_target(member, usual.schema, usual.name)) {
        buffer_add_text(out, " TARGET NAME ");
        print_table(out, site->target, member->target_schema, member->target_name);
    }
    print_type(out, site, member);
    print_predicate(out, NEXT_LINE "WHERE ", member->predicate);
    print_predicate(out, NEXT_LINE "CHANGES WHERE ", member->change_predicate);
    print_columns(out, member, registration, table);
    if (member->type->aggregates) {
        (void)print_some_columns(out, NEXT_LINE "GROUP BY ", member, is_group);
    } else if (!has_default_key(member, table, arena) &&
               print_some_columns(out, NEXT_LINE "KEYS ", member, is_key) == 0) {
        buffer_add_text(out, " KEYS NONE");
    }
    print_when(out, member->state == MEMBER_WAITING, " LOAD MANUAL");
    print_when(out,
               registration != NULL && registration->ccd_table != NULL && member->feed == FEED_LOG &&
                   !member_is_internal(site, member),
               " NO INTERNAL");
    print_when(out, is_keyless_partitioned(table), " ALLOW KEYLESS PARTITIONS");
    buffer_add_text(out, ";\n");
}

void print_statement(struct buffer *out, const struct set *set, const struct set_statement *statement)
{
    print_opening(out, "CREATE STMT IN", set);
    buffer_add_format(out, " NUMBER %" PRId64 " EXECUTE %s", statement->number,
                      statement->moment == STATEMENT_AT_SOURCE ? "AT SOURCE"
                      : statement->moment == STATEMENT_BEFORE  ? "BEFORE AT TARGET"
                                                               : "AFTER AT TARGET");
    print_predicate(out, " SQLSTATES ", statement->accepted);
    print_predicate(out, NEXT_LINE "SQL ", statement->sql);
    buffer_add_text(out, ";\n");
}
