#include "apply/core/context.h"

#define SET_LOCK_TIMEOUT (5 * SECOND)

bool context_open(struct context *context, const struct definition_key *key, struct error *err)
{
    struct set_connections *db = &context->db;
    context->definition.key = *key;
    context->set = &context->definition.set;
    context->cycle->is_sliced = false;
    if (!db_open(context->options->url, DEFAULT_CONTROL_SCHEMA, DB_DATA, DB_EXISTING, &db->control, err) ||
        !catalog_read_identity(db->control, &context->arena, &db->control_id, err) ||
        !definition_read(&context->definition, db->control, &context->arena, err)) {
        return false;
    }
    context->once = context->options->once || context->set->activate == SET_ONCE || context_is_background(context);
    context->is_bounded = context->once || !set_is_continuous(context->set);
    context->members = ARENA_NEW(&context->arena, struct member, context->definition.member_count);
    return true;
}

/* Neither end of a two-way set is altered for the other, since each has its own application. */
void context_add_member(struct context *context, const struct member *member)
{
    context->members[context->table_map.count++] = *member;
    if (context_is_two_way(context) && context->set->on_ddl == DDL_FOLLOW) {
        context->set->on_ddl = DDL_STOP;
    }
}

bool context_open_source(struct context *context, struct error *err)
{
    struct set_connections *db = &context->db;
    return server_open(context->options->servers, db->control, context->set->source_server,
                       context->set->capture_schema, &db->source, &db->source_id, err);
}

static bool require_no_target_tables(const struct context *context, struct error *err)
{
    const struct definition *definition = &context->definition;
    for (const struct member *member = definition->members; member < definition->members + definition->member_count;
         member++) {
        if (member->type->is_ccd || member->type->aggregates || member->type->is_two_way) {
            return error_set(err, ERROR_STOP, "member %s is of type %s, which needs a database as its target",
                             member->target_name, member->type->name);
        }
    }
    for (size_t i = 0; i < definition->statements.count; i++) {
        if (definition->statements.items[i].moment != STATEMENT_AT_SOURCE) {
            return error_set(err, ERROR_STOP, "the set has a statement to run at its target, which is no database");
        }
    }
    return true;
}

/* The connection that commits the checkpoint holds the lock, so a killed predecessor's last commit ends first. */
static bool lock_set(struct context *context, struct error *err)
{
    struct db *db = context->db.checkpoint;
    bool taken = false;
    return db_lock(db, set_lock_name(context->set->id, &context->arena), SET_LOCK_TIMEOUT, &taken, err) &&
           (taken || error_set(err, ERROR_RETRY, "another process is still writing this set to %s", db->label));
}

bool context_take_set(struct context *context, struct error *err)
{
    struct set_connections *db = &context->db;
    bool is_registered = false;
    if ((db->target == NULL && !require_no_target_tables(context, err)) ||
        !db_require_primary(db->source, context->options->once, err) ||
        !db_open_again(db->source, DB_CAPTURE, &db->capture, err)) {
        return false;
    }
    db_remember_like(db->capture, db->source);
    const struct watermark_scope scope = context_watermark_scope(context);
    if (!watermark_check(&scope, err) || !catalog_has(db->capture, CONTROL_CAPTURE, &is_registered, err)) {
        return false;
    }
    if (!is_registered) {
        error_set(err, ERROR_STOP, "Capture's control tables are missing from %s", db->capture->location);
        return error_hint(err,
                          "register the tables again with `spillway source add %s TABLE...`; or, if sync defined the "
                          "set, run `spillway sync SOURCE TARGET`",
                          source_arguments(db->source).text);
    }
    /* A command that has just found the lock free expects Apply to see its change to the definition. */
    return (context_is_background(context) || lock_set(context, err)) &&
           definition_check(&context->definition, db->control, true, err);
}

void context_close_checkpoint(struct context *context)
{
    db_close(context->db.checkpoint);
    context->db.checkpoint = context->db.target = NULL;
}

void context_close(struct context *context)
{
    context_close_checkpoint(context);
    db_close(context->db.capture);
    db_close(context->db.source);
    db_close(context->db.control);
    object_records_free(&context->objects.records);
    arena_free(&context->arena);
}

bool context_open_session(const struct context *context, struct session *session, struct set_site *site,
                          struct error *err)
{
    const struct apply_options *options = context->options;
    session_init_like(session, options->servers, DEFAULT_CONTROL_SCHEMA);
    return set_site_open(session, &(struct set_name){options->url, options->qualifier, context->set->name}, site, err);
}

bool context_reads_log(const struct context *context)
{
    bool any = false;
    for (size_t i = 0; i < context->table_map.count; i++) {
        any |= member_is_logged(&context->members[i]);
    }
    return any;
}

const struct registration *context_registration(const struct context *context, size_t member)
{
    return registrations_find(&context->catalog.registrations, context->members[member].source_schema,
                              context->members[member].source_name);
}

const char *context_control_name(struct context *context)
{
    const struct set_connections *db = &context->db;
    return server_name_for(db->control, db->control_id != NULL ? db->control_id : "", &context->arena);
}

bool context_mark_present(const struct context *context, struct sequence of_epoch, struct sequence *present,
                          struct error *err)
{
    struct db *source = context->db.source;
    return source->driver->source->mark_present(source, sequence_epoch(of_epoch), present, err);
}

struct watermark_scope context_watermark_scope(const struct context *context)
{
    const struct set_connections *db = &context->db;
    return (struct watermark_scope){context->set, db->source_id, db->source, db->capture, db->checkpoint};
}

bool context_accept_source(struct context *context, struct error *err)
{
    context->set->source_is_rewound = false;
    return db_run(context->db.control, err, "UPDATE %C SET source_rewound = 0 WHERE %R", "ibmsnap_subs_set",
                  set_condition(context->db.control, context->set, &context->arena));
}

static struct hint_arguments with_table(struct hint_arguments arguments, const char *table)
{
    size_t length = strlen(arguments.text);
    (void)snprintf(arguments.text + length, sizeof arguments.text - length, " %s", shell_word(table).text);
    return arguments;
}

struct hint_arguments context_set_arguments(const struct context *context)
{
    return set_arguments(context->db.control, context->set);
}

/* Commands name a member of a two-way set by its table at the replica. */
struct hint_arguments context_member_arguments(const struct context *context, size_t member)
{
    const struct mapping *mapping = &context->table_map.mappings[member];
    const char *table =
        context->set->is_to_master ? context->table_map.projections[member].source->label : mapping->target->label;
    return with_table(context_set_arguments(context), table);
}

struct hint_arguments context_source_arguments(const struct context *context, const struct table *table)
{
    return with_table(source_arguments(context->db.source), table->label);
}

bool context_log_pending_changes(struct context *context, bool *has_looked, struct error *err)
{
    const struct source_driver *source = context->db.source->driver->source;
    struct source_table *tables = NULL;
    size_t count = 0;
    for (size_t i = 0; context->is_bounded && source->log_pending_changes != NULL && i < context->table_map.count;
         i++) {
        const struct table *table = context->table_map.projections[i].source;
        bool is_wanted = table->kind == TABLE_PARTITIONED && member_is_logged(&context->members[i]);
        for (size_t j = 0; is_wanted && j < count; j++) {
            is_wanted = tables[j].table->id != table->id;
        }
        if (is_wanted) {
            *ARENA_PUSH(&context->arena, tables, count) = (struct source_table){.table = table};
        }
    }
    *has_looked = count > 0;
    return count == 0 || source->log_pending_changes(context->db.source, set_log_name(context->set, &context->arena),
                                                     tables, count, err);
}
