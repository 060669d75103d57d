#include "admin/asnclp/export/export.h"

#include <ctype.h>
#include <inttypes.h>

#include "admin/asnclp/export/print.h"
#include "admin/asnclp/script.h"
#include "base/log.h"
#include "catalog/queues.h"

/* A database or a queue, by the name that the script gives it. */
struct exported_alias {
    const char *key; /* a fingerprint, or a route */
    const char *name;
    bool has_url;
};

struct exported_source {
    struct source_site site;
    bool has_control_tables_written;
    bool *is_written; /* for each registration */
};

struct exported_set {
    struct set_site site;
    bool is_written;
};

struct exporter {
    struct session *session;
    struct arena *arena;
    struct buffer out;
    struct exported_alias *aliases;
    size_t alias_count;
    struct exported_source **sources;
    size_t source_count;
    struct exported_set *sets;
    size_t set_count;
    /* What the SET statements so far have chosen. */
    const char *capture;
    const char *control;
    const char *target;
    const char *capture_schema;
    const char *ccd_schema;
};

static bool is_name_taken(const struct exporter *exporter, const char *name)
{
    bool is_taken = false;
    for (size_t i = 0; i < exporter->alias_count; i++) {
        is_taken |= text_equal(exporter->aliases[i].name, name);
    }
    return is_taken;
}

static struct exported_alias *alias_of(struct exporter *exporter, const char *key, const char *stem)
{
    for (size_t i = 0; i < exporter->alias_count; i++) {
        if (text_equal(exporter->aliases[i].key, key)) {
            return &exporter->aliases[i];
        }
    }
    const char *name = stem = script_name_folded((struct script_name){stem, false}, exporter->arena);
    for (int number = 2; is_name_taken(exporter, name); number++) {
        name = arena_format(exporter->arena, "%s_%d", stem, number);
    }
    struct exported_alias *alias = ARENA_PUSH(exporter->arena, exporter->aliases, exporter->alias_count);
    *alias = (struct exported_alias){key, name, false};
    return alias;
}

static void choose_server(struct exporter *exporter, const char *role, const char **chosen, const struct db *db)
{
    struct exported_alias *alias = alias_of(exporter, db->fingerprint, server_name_for(db, "", exporter->arena));
    if (text_equal(*chosen, alias->name)) {
        return;
    }
    *chosen = alias->name;
    buffer_add_format(&exporter->out, "SET SERVER %s TO DB ", role);
    print_name(&exporter->out, alias->name);
    if (!alias->has_url) {
        buffer_add_text(&exporter->out, " URL ");
        script_add_quoted(&exporter->out, db->label);
        alias->has_url = true;
    }
    buffer_add_text(&exporter->out, ";\n");
}

static void choose_schema(struct exporter *exporter, const char *role, const char **chosen, const char *schema)
{
    if (schema != NULL && !text_equal(*chosen, schema)) {
        *chosen = schema;
        buffer_add_format(&exporter->out, "SET CAPTURE SCHEMA %s ", role);
        print_name(&exporter->out, schema);
        buffer_add_text(&exporter->out, ";\n");
    }
}

static bool is_same_source(const struct db *a, const struct db *b)
{
    return db_same(a, b) && text_equal(a->control_schema, b->control_schema);
}

static struct exported_source *source_of(struct exporter *exporter, const struct source_site *site)
{
    for (size_t i = 0; i < exporter->source_count; i++) {
        if (is_same_source(exporter->sources[i]->site.data, site->data)) {
            return exporter->sources[i];
        }
    }
    struct exported_source *source = ARENA_NEW(exporter->arena, struct exported_source, 1);
    *source = (struct exported_source){*site, false, ARENA_NEW(exporter->arena, bool, site->registrations.count)};
    return *ARENA_PUSH(exporter->arena, exporter->sources, exporter->source_count) = source;
}

/* Sets share connections, since a server limits their number. */
static bool connect_set(struct exporter *exporter, struct set_site *site, struct error *err)
{
    const struct set *set = &site->set;
    bool has_source = false;
    for (size_t i = 0; i < exporter->set_count; i++) {
        const struct set_site *other = &exporter->sets[i].site;
        if (other->control == site->control && text_equal(other->set.source_server, set->source_server) &&
            text_equal(other->set.capture_schema, set->capture_schema)) {
            site->source = other->source;
            has_source = true;
        }
        if (other->control == site->control && text_equal(other->set.target_server, set->target_server)) {
            site->target = other->target;
        }
    }
    if (!has_source) {
        struct source_site source;
        if (!source_site_of_set(exporter->session, site->control, set, &source, err)) {
            return false;
        }
        site->source = source_of(exporter, &source)->site;
    }
    return site->target != NULL || session_open_server(exporter->session, site->control, set->target_server,
                                                       DEFAULT_CONTROL_SCHEMA, &site->target, err);
}

static bool gather_sets(struct exporter *exporter, struct db *control, struct error *err)
{
    struct set *sets = NULL;
    size_t count = 0;
    for (size_t i = 0; i < exporter->set_count; i++) {
        if (db_same(exporter->sets[i].site.control, control)) {
            return true;
        }
    }
    if (!sets_read(control, NULL, NULL, exporter->arena, &sets, &count, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        struct set_site site = {.set = sets[i], .control = control};
        if (!fault_require_none(&site.set.fault, err) || !connect_set(exporter, &site, err) ||
            !members_read(control, &site.set, exporter->arena, &site.members, &site.member_count, err)) {
            return error_wrap(err, "set %s", site.set.name);
        }
        *ARENA_PUSH(exporter->arena, exporter->sets, exporter->set_count) = (struct exported_set){site, false};
    }
    return true;
}

/* Opens all databases first, so that each set finds its servers at the URLs from the command line. */
static bool gather(struct exporter *exporter, const struct text_list *databases, struct error *err)
{
    struct session *session = exporter->session;
    struct db **controls = ARENA_NEW(exporter->arena, struct db *, databases->count);
    for (size_t i = 0; i < databases->count; i++) {
        struct source_site site;
        bool is_source = false;
        struct db *capture = NULL;
        if (!session_open(session, databases->items[i], DB_EXISTING, &controls[i], err) ||
            !db_open(controls[i]->url, session->capture_schema, DB_CAPTURE, DB_EXISTING, &capture, err)) {
            return false;
        }
        bool ok = catalog_has(capture, CONTROL_CAPTURE, &is_source, err);
        db_close(capture);
        if (!ok || (is_source && !source_site_open(session, databases->items[i], &site, err))) {
            return false;
        }
        if (is_source) {
            (void)source_of(exporter, &site);
        }
    }
    bool ok = true;
    for (size_t i = 0; ok && i < databases->count; i++) {
        ok = gather_sets(exporter, controls[i], err);
    }
    return ok;
}

static bool is_target_of(const struct set_site *site, const struct db *db, const char *schema, const char *name)
{
    bool is = false;
    for (size_t i = 0; db_same(site->target, db) && i < site->member_count; i++) {
        is |= member_has_target(&site->members[i], schema, name);
    }
    return is;
}

/* Whether a set that is still to be written, other than `except`, creates the table. */
static bool is_created_later(const struct exporter *exporter, const struct exported_set *except, const struct db *db,
                             const char *schema, const char *name)
{
    bool is = false;
    for (const struct exported_set *set = exporter->sets; set < exporter->sets + exporter->set_count; set++) {
        is |= set != except && !set->is_written && is_target_of(&set->site, db, schema, name);
    }
    return is;
}

static bool is_ready(const struct exporter *exporter, const struct exported_set *set)
{
    const struct source_site *source = &set->site.source;
    bool is = true;
    for (size_t i = 0; is && i < set->site.member_count; i++) {
        const struct member *member = &set->site.members[i];
        const struct registration *registration =
            registrations_find(&source->registrations, member->source_schema, member->source_name);
        is = !is_created_later(exporter, set, source->data, member->source_schema, member->source_name) &&
             !(member->feed == FEED_CCD && registration != NULL &&
               is_created_later(exporter, set, source->data, registration->ccd_schema, registration->ccd_table));
    }
    return is;
}

/* Sets that feed each other in a cycle have no valid order, and are written as they come. */
static struct exported_set *next_set(const struct exporter *exporter)
{
    struct exported_set *first = NULL;
    for (size_t i = 0; i < exporter->set_count; i++) {
        struct exported_set *set = &exporter->sets[i];
        if (!set->is_written && is_ready(exporter, set)) {
            return set;
        }
        first = first == NULL && !set->is_written ? set : first;
    }
    return first;
}

static bool is_left_out(struct exporter *exporter, const struct source_site *source, const char *what,
                        const char *schema, const char *name)
{
    if (schema_find(&source->tables, schema, name) != NULL) {
        return false;
    }
    char *remark = arena_format(exporter->arena, "%s of %s is left out, since the source no longer has that table",
                                what, db_table_label(source->data, schema, name, exporter->arena));
    for (char *at = remark; *at != '\0'; at++) {
        *at = iscntrl((unsigned char)*at) ? '?' : *at;
    }
    log_warning("%s", remark);
    buffer_add_format(&exporter->out, "# %s\n", remark);
    return true;
}

static bool write_control_tables(struct exporter *exporter, struct db *capture, struct error *err)
{
    buffer_add_text(&exporter->out, "CREATE CONTROL TABLES FOR CAPTURE SERVER PARAMETERS (");
    for (size_t i = 0; i < CAPTURE_PARAMETER_COUNT; i++) {
        int64_t value = 0;
        if (!db_number(capture, &value, err, "SELECT %N FROM %C", capture_parameter_names[i], "ibmsnap_capparms")) {
            return false;
        }
        buffer_add_format(&exporter->out, "%s%s%s %" PRId64, i > 0 ? "," : "", i % 3 == 0 ? "\n    " : " ",
                          capture_parameter_names[i], value);
    }
    buffer_add_text(&exporter->out, ");\n");
    return true;
}

static bool choose_source(struct exporter *exporter, struct exported_source *source, struct error *err)
{
    const struct source_site *site = &source->site;
    bool is_first = !source->has_control_tables_written && site->has_control_tables;
    source->has_control_tables_written = true;
    choose_server(exporter, "CAPTURE", &exporter->capture, site->data);
    choose_schema(exporter, "SOURCE", &exporter->capture_schema, site->data->control_schema);
    return !is_first || write_control_tables(exporter, site->capture, err);
}

static bool write_registration(struct exporter *exporter, struct exported_source *source, size_t index,
                               struct error *err)
{
    const struct source_site *site = &source->site;
    const struct registration *registration = &site->registrations.items[index];
    if (source->is_written[index]) {
        return true;
    }
    source->is_written[index] = true;
    return choose_source(exporter, source, err) && fault_require_none(&registration->fault, err) &&
           (is_left_out(exporter, site, "the registration", registration->schema, registration->name) ||
            print_registration(&exporter->out, site, registration, exporter->arena, err));
}

/* Writes the registrations whose tables exist at this point in the script. */
static bool write_registrations(struct exporter *exporter, struct exported_source *source, struct error *err)
{
    const struct source_site *site = &source->site;
    bool ok = true;
    for (size_t i = 0; ok && i < site->registrations.count; i++) {
        const struct registration *registration = &site->registrations.items[i];
        ok = is_created_later(exporter, NULL, site->data, registration->schema, registration->name) ||
             write_registration(exporter, source, i, err);
    }
    return ok;
}

/*
 * Orders a set's members. One that reads an internal CCD table can only be added before the set reads the log, and a
 * copy of a copy must come after its source.
 */
static int rank(const struct set_site *site, const struct member *member)
{
    return is_target_of(site, site->source.data, member->source_schema, member->source_name) ? 2
           : member->feed == FEED_CCD                                                        ? 0
                                                                                             : 1;
}

static bool write_member(struct exporter *exporter, const struct set_site *site, const struct member *member,
                         struct error *err)
{
    struct exported_source *source = source_of(exporter, &site->source);
    const struct registrations *registrations = &source->site.registrations;
    const struct registration *registration =
        registrations_find(registrations, member->source_schema, member->source_name);
    if (!fault_require_none(&member->fault, err) ||
        (registration != NULL &&
         !write_registration(exporter, source, (size_t)(registration - registrations->items), err))) {
        return false;
    }
    if (!is_left_out(exporter, &site->source, "a member", member->source_schema, member->source_name)) {
        print_member(&exporter->out, site, member, exporter->arena);
    }
    return true;
}

static bool write_set(struct exporter *exporter, const struct set_site *site, struct error *err)
{
    const struct set *set = &site->set;
    struct exported_source *source = source_of(exporter, &site->source);
    struct set_statements statements;
    struct queue_row queue = {0};
    bool has_queue = route_is_queue(set->route);
    buffer_add_byte(&exporter->out, '\n');
    if (!choose_source(exporter, source, err) || !write_registrations(exporter, source, err) ||
        !set_statements_read(site->control, set, exporter->arena, &statements, err) ||
        (has_queue && !queue_row_read(site->source.capture, set->route, exporter->arena, &queue, err))) {
        return false;
    }
    choose_server(exporter, "CONTROL", &exporter->control, site->control);
    choose_server(exporter, "TARGET", &exporter->target, site->target);
    choose_schema(exporter, "TARGET", &exporter->ccd_schema, set->ccd_schema);
    const char *queue_key = arena_format(exporter->arena, "%s %s", set->route, exporter->capture);
    print_set(&exporter->out, set, has_queue ? alias_of(exporter, queue_key, "queue")->name : NULL, &queue.limits,
              exporter->arena);
    bool ok = true;
    for (int turn = 0; turn <= 2; turn++) {
        for (size_t i = 0; ok && i < site->member_count; i++) {
            ok = rank(site, &site->members[i]) != turn || write_member(exporter, site, &site->members[i], err);
        }
    }
    for (size_t i = 0; ok && i < statements.count; i++) {
        ok = fault_require_none(&statements.items[i].fault, err);
        if (ok) {
            print_statement(&exporter->out, set, &statements.items[i]);
        }
    }
    return ok;
}

static bool write_all(struct exporter *exporter, struct error *err)
{
    buffer_add_text(&exporter->out,
                    "ASNCLP SESSION SET TO SQL REPLICATION;\nSET RUN SCRIPT NOW STOP ON SQL ERROR ON;\n");
    for (struct exported_set *set = NULL; (set = next_set(exporter)) != NULL; set->is_written = true) {
        if (!write_set(exporter, &set->site, err)) {
            return false;
        }
    }
    bool ok = true;
    for (size_t i = 0; ok && i < exporter->source_count; i++) {
        struct exported_source *source = exporter->sources[i];
        ok = (source->has_control_tables_written || choose_source(exporter, source, err)) &&
             write_registrations(exporter, source, err);
    }
    return ok;
}

bool export_script(struct session *session, const struct text_list *databases, FILE *out, struct error *err)
{
    struct exporter exporter = {session, &session->arena, .capture_schema = DEFAULT_CONTROL_SCHEMA,
                                .ccd_schema = DEFAULT_CONTROL_SCHEMA};
    if (!gather(&exporter, databases, err)) {
        return false;
    }
    if (exporter.source_count == 0) {
        error_set(err, ERROR_STOP, "there is no set and no registration to export");
        return error_hint(err, "give a control server or a source; --schema names another Capture schema");
    }
    bool ok = write_all(&exporter, err);
    if (ok) {
        (void)fputs(buffer_text(&exporter.out), out);
    }
    buffer_free(&exporter.out);
    return ok;
}
