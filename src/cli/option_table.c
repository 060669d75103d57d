#include "cli/option_table.h"

#include <strings.h>

#include "apply/core/options.h"
#include "base/clock.h"
#include "define/member/member_spec.h"
#include "web/http.h"

static const char *parse_route(const char *text, int64_t *number)
{
    *number = 0;
    return text_equal(text, ROUTE_STAGED) || text_equal(text, ROUTE_DIRECT) || route_is_queue(text)
               ? NULL
               : "direct, staged or nats://HOST:PORT";
}

static const char *parse_yes_no(const char *text, int64_t *number)
{
    bool yes = false;
    bool ok = text_parse_yes_no(text, &yes);
    *number = yes;
    return ok ? NULL : "yes or no";
}

static const char *parse_activation(const char *text, int64_t *number)
{
    *number = SET_ONCE;
    return strcasecmp(text, "once") == 0 || parse_yes_no(text, number) == NULL ? NULL : "yes, no or once";
}

static const char *parse_jobs(const char *text, int64_t *number)
{
    return text_parse_integer(text, strlen(text), number) && *number >= 1 && *number <= MOST_JOBS
               ? NULL
               : "a number from 1 to 64";
}

static const char *parse_count(const char *text, int64_t *number)
{
    return text_parse_integer(text, strlen(text), number) && *number >= 0 ? NULL : "a number, such as 0 or 1000";
}

static const char *parse_rate(const char *text, int64_t *number)
{
    char size[32];
    size_t length = strlen(text);
    length -= length > 2 && text_equal(text + length - 2, "/s") ? 2 : 0;
    (void)snprintf(size, sizeof size, "%.*s", (int)length, text);
    return length < sizeof size && text_parse_size(size, number) && *number > 0 ? NULL : "a size such as 500kB or 20MB";
}

static const char *parse_memory(const char *text, int64_t *number)
{
    return text_parse_size(text, number) && *number >= SMALLEST_MEMORY ? NULL
                                                                       : "a size of at least 64kB, such as 256MB";
}

static const char *parse_rename(const char *text, int64_t *number)
{
    const char *equals = strchr(text, '=');
    *number = 0;
    return equals != NULL && equals != text && equals[1] != '\0' ? NULL : "two schemas, as in public=archive";
}

static const char *parse_schema(const char *text, int64_t *number)
{
    *number = 0;
    return control_schema_is_valid(text) ? NULL : SCHEMA_NAME_RULE;
}

/* servers_add_override checks the rest. The limit is the same as for a name in a script. */
static const char *parse_server(const char *text, int64_t *number)
{
    *number = (int64_t)strcspn(text, "=:/");
    return *number <= 256 ? NULL : "NAME=URL, with a name of up to 256 bytes";
}

static const char *parse_duration(const char *text, int64_t *number)
{
    return text_parse_duration(text, number) ? NULL : "a duration such as 90s, 5m or 1h30m";
}

static const char *parse_positive_duration(const char *text, int64_t *number)
{
    return text_parse_duration(text, number) && *number > 0 ? NULL : "a duration above zero, such as 90s, 5m or 1h30m";
}

static const char *parse_time(const char *text, int64_t *number)
{
    *number = strcasecmp(text, "now") == 0 ? clock_utc() : text_parse_time(text);
    return *number != 0
               ? NULL
               : "now, or a time such as '2026-01-31 18:00' or 2026-01-31-18.00.00; it is UTC unless it has an offset";
}

static const char *parse_type(const char *text, int64_t *number)
{
    const struct target_type *type = target_type_named(text);
    *number = type != NULL ? type->structure : 0;
    return type != NULL ? NULL : "copy, point-in-time, ccd, base-aggregate, change-aggregate or replica";
}

static const char *parse_load(const char *text, int64_t *number)
{
    *number = strcasecmp(text, "manual") == 0 ? LOAD_MANUAL : strcasecmp(text, "none") == 0 ? LOAD_NONE : LOAD_AUTO;
    return *number != LOAD_AUTO || strcasecmp(text, "auto") == 0 ? NULL : "auto, manual or none";
}

static const char *parse_when(const char *text, int64_t *number)
{
    *number = strcasecmp(text, "source") == 0   ? STATEMENT_AT_SOURCE
              : strcasecmp(text, "before") == 0 ? STATEMENT_BEFORE
                                                : STATEMENT_AFTER;
    return *number != STATEMENT_AFTER || strcasecmp(text, "after") == 0 ? NULL : "source, before or after";
}

static const char *parse_sqlstates(const char *text, int64_t *number)
{
    bool ignored = false;
    *number = 0;
    return sqlstates_parse(text, "", &ignored) ? NULL : "SQLSTATEs of five characters, as in 23505,42P01";
}

static bool parse_word(const char *text, const char *const *words, int64_t *number)
{
    *number = text_find_word(text, words, -1);
    return *number >= 0;
}

static const char *parse_structure(const char *text, int64_t *number)
{
    return parse_word(text, structure_rule_names, number) ? NULL : "identical, compatible or any";
}

static const char *parse_ddl_policy(const char *text, int64_t *number)
{
    return parse_word(text, ddl_policy_names, number) ? NULL : "follow, stop or ignore";
}

static const char *parse_conflict_policy(const char *text, int64_t *number)
{
    return parse_word(text, conflict_policy_names, number) ? NULL : "force, audit, skip, stop or exit";
}

static const char *parse_conflict_level(const char *text, int64_t *number)
{
    return parse_word(text, conflict_level_names, number) ? NULL : "none, standard or enhanced";
}

static const char *parse_address(const char *text, int64_t *number)
{
    *number = 0;
    return http_check_address(text);
}

static const char *parse_names(const char *text, int64_t *number)
{
    *number = 0;
    return text[strspn(text, ", ")] != '\0' ? NULL : "names of columns, with commas between them";
}

const enum option_id *const contradictions = OPTIONS(
    OPTION_FIRE_TRIGGERS, OPTION_NO_FIRE_TRIGGERS, OPTION_REPLACE_UNFIT, OPTION_NO_REPLACE_UNFIT, OPTION_BEFORE_IMAGES,
    OPTION_NO_BEFORE_IMAGES, OPTION_SPLIT_UPDATES, OPTION_NO_SPLIT_UPDATES, OPTION_CHANGES_ONLY, OPTION_NO_CHANGES_ONLY,
    OPTION_REFRESH_ONLY, OPTION_NO_REFRESH_ONLY, OPTION_EVENT, OPTION_NO_EVENT, OPTION_EVENT, OPTION_CONTINUOUS,
    OPTION_EVERY, OPTION_CONTINUOUS, OPTION_WHERE, OPTION_ALL_ROWS, OPTION_SINCE, OPTION_CLEAR, OPTION_INTERNAL,
    OPTION_NO_INTERNAL, OPTION_COLUMNS, OPTION_GROUP_BY);

const struct option options[OPTION_COUNT] = {
    [OPTION_TABLE] = {"--table", "PATTERN", NULL, true, "include only these tables: a glob on NAME or SCHEMA.NAME"},
    [OPTION_EXCLUDE] = {"--exclude", "PATTERN", NULL, true, "exclude these tables; sync removes them from its set"},
    [OPTION_MAP_SCHEMA] = {"--map-schema", "FROM=TO", parse_rename, true,
                           "put a schema's tables in another (in SQLite and MySQL, a prefix)"},
    [OPTION_SOURCE] = {"--source", "URL", NULL, false, "the database to copy from"},
    [OPTION_TARGET] = {"--target", "URL", NULL, false, "the database to copy to (default: CONTROL)"},
    [OPTION_AS] = {"--as", "TARGET_TABLE", NULL, false, "the copy's name (default: the source table's)"},
    [OPTION_CONTROL] = {"--control", "URL", NULL, false, "the control server; for a clone, also the default target"},
    [OPTION_TYPE] = {"--type", "TYPE", parse_type, false,
                     "copy (default), point-in-time, ccd, base-aggregate, change-aggregate or replica"},
    [OPTION_CONDENSED] = {"--condensed", "yes|no", parse_yes_no, false,
                          "a CCD table has only the latest row of each key (default: yes)"},
    [OPTION_COMPLETE] = {"--complete", "yes|no", parse_yes_no, false,
                         "a CCD table starts with all rows (default: yes)"},
    [OPTION_UOW] = {"--uow", NULL, NULL, false, "a CCD table also has the columns of the UOW table"},
    [OPTION_INTERNAL] = {"--internal", NULL, NULL, false, "later members read this CCD table instead of the CD table"},
    [OPTION_NO_INTERNAL] = {"--no-internal", NULL, NULL, false,
                            "read the CD table, even if there is an internal CCD table"},
    [OPTION_COLUMNS] = {"--columns", "A,B", parse_names, true, "include only these columns"},
    [OPTION_ADD_COLUMNS] = {"--add-columns", "A,B", parse_names, true, "include these columns too"},
    [OPTION_KEY] = {"--key", "A,B", parse_names, false, "the target's key, or none (default: the source's)"},
    [OPTION_WHERE] = {"--where", "SQL", NULL, true,
                      "include only the rows that meet this condition, in the source's SQL"},
    [OPTION_ALL_ROWS] = {"--all-rows", NULL, NULL, false, "remove the condition, and include all rows"},
    [OPTION_COMPUTE] = {"--compute", "NAME=SQL", NULL, true, "add a column that the source's SQL computes"},
    [OPTION_GROUP_BY] = {"--group-by", "A,B", parse_names, true,
                         "an aggregate's groups: columns, or names from --compute"},
    [OPTION_LOAD] = {"--load", "auto|manual|none", parse_load, false,
                     "who loads the table: Apply (default), you, or nobody"},
    [OPTION_BEFORE_IMAGES] = {"--before-images", NULL, NULL, false, "record the old values of updates too"},
    [OPTION_NO_BEFORE_IMAGES] = {"--no-before-images", NULL, NULL, false,
                                 "stop recording old values, unless a member may need them"},
    [OPTION_SPLIT_UPDATES] = {"--split-updates", NULL, NULL, false, "record an update as a delete and an insert"},
    [OPTION_NO_SPLIT_UPDATES] = {"--no-split-updates", NULL, NULL, false, "record an update as an update"},
    [OPTION_CHANGES_ONLY] = {"--changes-only", NULL, NULL, false,
                             "record an update only if a registered column changed"},
    [OPTION_NO_CHANGES_ONLY] = {"--no-changes-only", NULL, NULL, false, "record every update"},
    [OPTION_REFRESH_ONLY] = {"--refresh-only", NULL, NULL, false, "capture nothing: each cycle reads the whole table"},
    [OPTION_NO_REFRESH_ONLY] = {"--no-refresh-only", NULL, NULL, false, "capture the table's changes"},
    [OPTION_CCD] = {"--ccd", "yes|no", parse_yes_no, false,
                    "read the table as a CCD table (default: yes, if it has the CCD columns)"},
    [OPTION_EVERY] = {"--every", "DURATION", parse_duration, false,
                      "start a cycle this often, such as 5m; 0 for no timer"},
    [OPTION_EVENT] = {"--event", "NAME", NULL, false, "start a cycle when this event is due"},
    [OPTION_NO_EVENT] = {"--no-event", NULL, NULL, false, "stop waiting for an event"},
    [OPTION_CONTINUOUS] = {"--continuous", NULL, NULL, false, "apply changes as they come, with no timer and no event"},
    [OPTION_BLOCKING] = {"--blocking", "DURATION", parse_duration, false,
                         "commit a backlog in slices of this much source time; 0 for none"},
    [OPTION_WHEN] = {"--when", "source|before|after", parse_when, false,
                     "run it at the source, or at the target before or after the changes"},
    [OPTION_ACCEPT] = {"--accept", "SQLSTATES", parse_sqlstates, false,
                       "failures that do not stop the set, as in 23505,42P01"},
    [OPTION_AT] = {"--at", "TIME", parse_time, false, "when the event is due, in UTC (default: now)"},
    [OPTION_END_OF_PERIOD] = {"--end-of-period", "TIME", parse_time, false,
                              "apply only what was committed up to this time"},
    [OPTION_SINCE] = {"--since", "TIME", parse_time, false,
                      "reapply what was committed after this time (default: the table's latest ibmsnap_logmarker)"},
    [OPTION_CLEAR] = {"--clear", NULL, NULL, false, "clear the recovery window, once Apply has reapplied its changes"},
    [OPTION_KEEP_APPLIED] = {"--keep-applied", "DURATION", parse_duration, false,
                             "from now on, keep applied changes for this long"},
    [OPTION_RETENTION] = {"--retention", "DURATION", parse_positive_duration, false,
                          "from now on, keep no change for longer than this"},
    [OPTION_NEW_QUALIFIER] = {"--new-qualifier", "Q", NULL, false, "the clone's qualifier (default: the original's)"},
    [OPTION_STRUCTURE] = {"--structure", "RULE", parse_structure, false,
                          "how a target table must match its source: identical (default), compatible or any"},
    [OPTION_ON_DDL] =
        {"--on-ddl", "POLICY", parse_ddl_policy, false,
         "when a source table's structure changes: follow (default: alter the target too), stop or ignore"},
    [OPTION_ON_CONFLICT] =
        {"--on-conflict", "POLICY", parse_conflict_policy, false,
         "when a change conflicts with the target's row: force (default), audit, skip, stop or exit"},
    [OPTION_CONFLICT_EXIT] = {"--conflict-exit", "PROGRAM", NULL, false,
                              "run this to decide each conflict, in sets with --on-conflict exit"},
    [OPTION_TWO_WAY] = {"--two-way", NULL, NULL, false, "make the target a replica, whose own changes flow back"},
    [OPTION_CONFLICT_LEVEL] = {"--conflict-level", "LEVEL", parse_conflict_level, false,
                               "how replicas' conflicts are detected: none, standard (default) or enhanced"},
    [OPTION_RECAPTURE] = {"--recapture", "yes|no", parse_yes_no, false,
                          "forward a replica's changes to the other sets (default: yes)"},
    [OPTION_MAX_ROWS] = {"--max-rows", "N", parse_count, false,
                         "list at most this many of the latest rows (default: 1000)"},
    [OPTION_ID] = {"--id", "ID", NULL, false, "only if the set has stopped at the exception with this id"},
    [OPTION_STARTING] = {"--starting", "COMMITSEQ[/N]", NULL, false,
                         "only from this transaction on, or from its row number N"},
    [OPTION_THROUGH] = {"--through", "COMMITSEQ", NULL, false, "only up to this transaction"},
    [OPTION_FROM] = {"--from", "POSITION", NULL, false,
                     "the source's log position at which your copy was made: an LSN, FILE:POSITION, or now"},
    [OPTION_ON_DONE] = {"--on-done", "PROGRAM", NULL, false, "run this after every cycle, failed or not"},
    [OPTION_LOADER] = {"--loader", "PROGRAM", NULL, false, "run this to load a table, instead of Apply's own load"},
    [OPTION_EXIT_TIMEOUT] = {"--exit-timeout", "DURATION", parse_positive_duration, false,
                             "time limit for --conflict-exit, --on-done and --loader (default: 1m, 5m and 12h)"},
    [OPTION_TRACE] = {"--trace", NULL, NULL, false, "report the end of each cycle"},
    [OPTION_QUALIFIER] = {"--qualifier", "Q", NULL, false, "the name of the Apply process that runs the set"},
    [OPTION_VIA] = {"--via", "ROUTE", parse_route, false,
                    "direct; staged, through change tables at the source; or nats://HOST:PORT"},
    [OPTION_ONCE] = {"--once", NULL, NULL, false, "replicate what was committed before the start, then exit"},
    [OPTION_COLD] = {"--cold", NULL, NULL, false,
                     "discard the staged changes and start from now; the sets are reloaded"},
    [OPTION_REPLACE] = {"--replace", NULL, NULL, false,
                        "overwrite target tables that hold rows, and redefine changed members"},
    [OPTION_ACTIVATE] = {"--activate", "yes|no|once", parse_activation, false,
                         "switch the set on, off, or on for one cycle"},
    [OPTION_REFRESH] = {"--refresh", NULL, NULL, false, "reload all rows"},
    [OPTION_DISABLE_REFRESH] = {"--disable-refresh", "yes|no", parse_yes_no, false,
                                "stop a set instead of loading this table"},
    [OPTION_FIRE_TRIGGERS] = {"--fire-triggers", NULL, NULL, false, "let the target's triggers and foreign keys act"},
    [OPTION_NO_FIRE_TRIGGERS] = {"--no-fire-triggers", NULL, NULL, false,
                                 "bypass the target's triggers and foreign keys"},
    [OPTION_REPLACE_UNFIT] = {"--replace-unfit", NULL, NULL, false,
                              "replace and count values that the target cannot hold"},
    [OPTION_NO_REPLACE_UNFIT] = {"--no-replace-unfit", NULL, NULL, false, "stop at values that the target cannot hold"},
    [OPTION_ALLOW_KEYLESS_PARTITIONS] = {"--allow-keyless-partitions", NULL, NULL, false,
                                         "accept partitioned tables with no primary key"},
    [OPTION_WINDOWS] = {"--windows", "N", parse_jobs, false,
                        "connections for a backlog, committing in order (default: 2 to 4 at MySQL, else 1)"},
    [OPTION_AGENTS] = {"--agents", "N", parse_jobs, false,
                       "apply a backlog on this many connections at once (default: 1)"},
    [OPTION_JOBS] = {"--jobs", "N", parse_jobs, false,
                     "tables, or ranges of one, to load in parallel (default: 2 to 4, by the CPU count)"},
    [OPTION_MAX_LOAD_RATE] = {"--max-load-rate", "SIZE", parse_rate, false,
                              "load at most this much a second, such as 20MB"},
    [OPTION_MEMORY] = {"--memory", "SIZE", parse_memory, false, "memory for changes in flight (default: 96MB)"},
    [OPTION_SCHEMA] = {"--schema", "NAME", parse_schema, false, "the source's Capture schema (default: asn)"},
    [OPTION_CCD_SCHEMA] = {"--ccd-schema", "NAME", parse_schema, false,
                           "the target's Capture schema, for CCD tables that are sources (default: asn)"},
    [OPTION_SERVER] = {"--server", "NAME=URL", parse_server, true, "reach a server by this URL, not by the stored one"},
    [OPTION_FOR] = {"--for", "ROLE", NULL, true, "only the tables for this role: source, control or target"},
    [OPTION_WATCH] = {"--watch", NULL, NULL, false, "repeat the report every two seconds, until interrupted"},
    [OPTION_MAX_LAG] = {"--max-lag", "DURATION", parse_positive_duration, false,
                        "report a problem if an active set is further behind than this"},
    [OPTION_METRICS] = {"--metrics", "[HOST:]PORT", parse_address, false,
                        "serve /health, and /metrics for Prometheus, at this address"},
    [OPTION_LOG_JSON] = {"--log-json", NULL, NULL, false, "write each message as a line of JSON"},
    [OPTION_LISTEN] = {"--listen", "[HOST:]PORT", parse_address, false, "where to listen (default: 127.0.0.1:7474)"},
    [OPTION_ALLOW_HOST] = {"--allow-host", "NAME", NULL, true,
                           "accept this host name, besides localhost and IP addresses"},
    [OPTION_READ_ONLY] = {"--read-only", NULL, NULL, false, "show everything, and change nothing"},
    [OPTION_DRY_RUN] = {"--dry-run", NULL, NULL, false, "print the SQL, and change nothing"},
    [OPTION_SAVE_SQL] = {"--save-sql", "FILE", NULL, false, "save the SQL, and change nothing"},
    [OPTION_SET] = {"--set", "NAME", NULL, false, "include only this set"},
    [OPTION_REPAIR] = {"--repair", NULL, NULL, false, "make the rows that differ equal to the source's"},
    [OPTION_MAX_KEYS] = {"--max-keys", "N", parse_count, false,
                         "list at most this many differing rows for each table (default: 100)"},
    [OPTION_TIMEOUT] = {"--timeout", "DURATION", parse_positive_duration, false,
                        "give up on a set that makes no progress for this long (default: 1m)"},
    [OPTION_JSON] = {"--json", NULL, NULL, false, "print JSON"},
    [OPTION_HELP] = {"--help", NULL, NULL, false, "show this text"},
};
