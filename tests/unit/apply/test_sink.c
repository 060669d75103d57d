/* Runs Apply with a sink that is no database: it keeps events in memory, and its checkpoint at the control server. */
#include "apply/launcher.h"
#include "apply/sink/sink.h"
#include "checkpoint/fencing.h"
#include "define/auto_define.h"
#include "test_sqlite_support.h"

/* What outlasts a run, as a file or a topic would. The set has one member. */
static struct {
    struct buffer events;
    struct sequence position;
    bool fails_before_checkpoint;
} output;

struct memory_sink {
    struct sink sink;
    struct sink_load load;
    struct context *context;
    struct load_snapshot *snapshot;
    struct table_load *table;
    struct sequence after;
    struct buffer pending;
};

static struct memory_sink *memory_of(struct sink_load *load)
{
    return (struct memory_sink *)((char *)load - offsetof(struct memory_sink, load));
}

static void add_event(struct memory_sink *sink, char operation, const struct value *row)
{
    buffer_add(&sink->pending, &operation, 1);
    describe_row(row, operation == CHANGE_DELETE ? 1 : 2, &sink->pending);
}

static void make_durable(struct memory_sink *sink, struct sequence position)
{
    buffer_add_text(&output.events, buffer_text(&sink->pending));
    buffer_clear(&sink->pending);
    output.position = position;
}

static bool begin_load(struct sink_load *load, struct table_load *tables, size_t count, struct error *error)
{
    memory_of(load)->table = tables;
    return count == 1 || error_set(error, ERROR_STOP, "several tables are loaded together");
}

static bool add_row(struct sink_load *load, size_t member, enum operation operation, const struct value *row,
                    struct error *error)
{
    (void)member, (void)operation, (void)error;
    add_event(memory_of(load), 'r', row);
    return true;
}

static bool end_load(struct sink_load *load, bool ok, bool *is_complete, struct error *error)
{
    struct memory_sink *sink = memory_of(load);
    const struct checkpoint *checkpoint = &sink->context->checkpoint;
    const struct table_event event = table_load_event(sink->table, sink->snapshot);
    const struct load_record record = {sink->table->member, .event = event};
    if (ok) {
        make_durable(sink, event.position);
    }
    return *is_complete = db_end(checkpoint->db,
                                 ok && db_begin(checkpoint->db, DB_WRITE, error) &&
                                     fencing_store_load(checkpoint, checkpoint->db, &record, 1, error),
                                 error);
}

static void close_load(struct sink_load *load, struct tally *tally)
{
    (void)load, (void)tally;
}

static bool open_load(struct sink *base, struct load_snapshot *snapshot, struct sink_load **load, struct error *error)
{
    struct memory_sink *sink = (struct memory_sink *)base;
    (void)error;
    sink->snapshot = snapshot;
    sink->load = (struct sink_load){.begin = begin_load, .add = add_row, .end = end_load, .close = close_load};
    *load = &sink->load;
    return true;
}

static bool bind_members(struct sink *sink, struct error *error)
{
    struct context *context = ((struct memory_sink *)sink)->context;
    (void)error;
    context->table_map.mappings = ARENA_NEW(&context->arena, struct mapping, 1);
    *context->table_map.mappings =
        catalog_mapping(context->table_map.projections->rows, ENCODING_MODEL, &context->arena);
    return true;
}

static bool read_position(struct sink *sink, size_t member, struct sequence *position, struct error *error)
{
    (void)sink, (void)member, (void)error;
    *position = output.position;
    return true;
}

static bool do_nothing(struct sink *sink, struct error *error)
{
    (void)sink, (void)error;
    return true;
}

static bool start(struct sink *sink, const struct sequence *after, struct error *error)
{
    (void)error;
    ((struct memory_sink *)sink)->after = *after;
    return true;
}

static bool attach(struct sink *sink, struct pump *pump, struct error *error)
{
    (void)pump;
    return do_nothing(sink, error);
}

static bool write_batch(struct sink *base, const struct batch *batch, struct error *error)
{
    struct memory_sink *sink = (struct memory_sink *)base;
    (void)error;
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        if (change_follows(change, sink->after)) {
            add_event(sink, (char)change->operation, change->after != NULL ? change->after : change->before);
        }
    }
    return true;
}

static bool commit(struct sink *base, const struct position *position, bool ends_cycle, struct tally *tally,
                   struct error *error)
{
    struct memory_sink *sink = (struct memory_sink *)base;
    struct checkpoint *checkpoint = &sink->context->checkpoint;
    (void)ends_cycle, (void)tally;
    make_durable(sink, position->sequence);
    return (!output.fails_before_checkpoint || error_set(error, ERROR_STOP, "killed")) &&
           db_begin(checkpoint->db, DB_WRITE, error) && checkpoint_commit(checkpoint, position, NULL, error);
}

static void abort_transaction(struct sink *sink)
{
    buffer_clear(&((struct memory_sink *)sink)->pending);
}

static enum outcome watch(struct sink *sink, bool is_over, struct error *error)
{
    (void)is_over;
    return outcome_of(do_nothing(sink, error));
}

static void close_sink(struct sink *sink, struct error *failure)
{
    (void)failure;
    buffer_free(&((struct memory_sink *)sink)->pending);
}

static bool connect_control(struct context *context, struct error *error)
{
    return db_open_again(context->db.control, DB_DATA, &context->db.checkpoint, error);
}

static struct sink *create(struct context *context, void *carryover)
{
    static const struct sink_operations operations = {.bind = bind_members,
                                                      .read_position = read_position,
                                                      .open = do_nothing,
                                                      .open_load = open_load,
                                                      .start = start,
                                                      .attach = attach,
                                                      .begin = do_nothing,
                                                      .write = write_batch,
                                                      .commit = commit,
                                                      .abort = abort_transaction,
                                                      .watch = watch,
                                                      .close = close_sink};
    struct memory_sink *sink = ARENA_NEW(&context->arena, struct memory_sink, 1);
    (void)carryover;
    *sink = (struct memory_sink){{&operations, .needs_portable_values = true}, .context = context};
    return &sink->sink;
}

static const char *qualifier;

static bool apply_once(void)
{
    static const struct sink_type type = {connect_control, create};
    const struct servers servers = {0};
    const struct apply_options options = {.url = "control.db",
                                          .qualifier = qualifier,
                                          .servers = &servers,
                                          .sink_type = &type,
                                          .once = true,
                                          .memory = DEFAULT_MEMORY,
                                          .agents = 1,
                                          .jobs = 1,
                                          .ranges = 1};
    struct db *control = NULL;
    MUST(db_open(options.url, DEFAULT_CONTROL_SCHEMA, DB_DATA, DB_EXISTING, &control, &err));
    MUST(qualifier_lock(control, qualifier, &err));
    return apply_run(&options, control, &err);
}

/* Returns the events since the last call. */
static const char *take_events(void)
{
    const char *events = arena_text(&arena, buffer_text(&output.events));
    buffer_free(&output.events);
    return events;
}

/* Defining plans a target table. With that gone, any use of it fails. */
static void define_and_load(void)
{
    const struct sync_request request = {"shop.db", "control.db", .conflict_level = -1, .policies = {-1, -1, -1}};
    struct session session = {.capture_schema = DEFAULT_CONTROL_SCHEMA};
    struct set_site site;
    application("shop.db",
                "CREATE TABLE item(id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO item VALUES (1, 10), (2, 20)");
    MUST(auto_define_sync(&session, &request, &site, &err));
    qualifier = arena_text(&arena, site.set.qualifier);
    MUST(session_finish(&session, true, &err));
    application("control.db", "DROP TABLE item");
    MUST(apply_once());
    assert_string_equal(take_events(), "r(1,10)r(2,20)");
}

static void a_sink_without_tables_gets_rows_and_then_changes(void **state)
{
    (void)state;
    define_and_load();
    application("shop.db", "DELETE FROM item WHERE id = 1; UPDATE item SET n = 21; INSERT INTO item VALUES (3, 30)");
    MUST(apply_once());
    assert_string_equal(take_events(), "D(1)U(2,21)I(3,30)");
    MUST(apply_once());
    assert_string_equal(take_events(), "");
}

static void fail_between_the_commits(void)
{
    define_and_load();
    application("shop.db", "INSERT INTO item VALUES (3, 30)");
    output.fails_before_checkpoint = true;
    MUST(!apply_once());
    output.fails_before_checkpoint = false;
    assert_string_equal(take_events(), "I(3,30)");
    application("shop.db", "INSERT INTO item VALUES (4, 40)");
}

static void recovery_resumes_from_the_position_of_the_sink(void **state)
{
    (void)state;
    fail_between_the_commits();
    MUST(apply_once());
    assert_string_equal(take_events(), "I(4,40)");
}

static void a_sink_that_forgets_its_position_gets_changes_again(void **state)
{
    (void)state;
    fail_between_the_commits();
    output.position = (struct sequence){0};
    MUST(apply_once());
    assert_string_equal(take_events(), "I(3,30)I(4,40)");
}

static void a_statement_at_the_target_stops_the_set(void **state)
{
    (void)state;
    define_and_load();
    application("control.db",
                "INSERT INTO ibmsnap_subs_stmts (apply_qual, set_name, before_or_after, stmt_number, sql_stmt)"
                " SELECT apply_qual, set_name, 'B', 1, 'SELECT 1' FROM ibmsnap_subs_set");
    MUST(!apply_once());
    assert_string_equal(rows_of(connect_to("control.db", DB_DATA, DB_EXISTING),
                                "SELECT error LIKE '%which is no database' FROM ibmsnap_subs_set"),
                        "(1)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {IN_FOLDER(a_sink_without_tables_gets_rows_and_then_changes),
                                       IN_FOLDER(recovery_resumes_from_the_position_of_the_sink),
                                       IN_FOLDER(a_sink_that_forgets_its_position_gets_changes_again),
                                       IN_FOLDER(a_statement_at_the_target_stops_the_set)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
