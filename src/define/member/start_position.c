#include "define/member/start_position.h"

#include "catalog/queues.h"
#include "define/member/start_position_mark.h"
#include "define/source/log_retention.h"

static bool fail_as_not_kept(const struct db *source, const struct member *member, const char *from, struct error *err)
{
    error_set(err, ERROR_STOP, "the changes to table %s are not kept from as early as %s", member->source_name, from);
    return error_hint(err,
                      "have them kept first, with `spillway load prepare %s`, with --load manual, or for a member with "
                      "`load begin`; only then make the copy",
                      source_arguments(source).text);
}

static bool find_oldest_captured(const struct set_site *site, const struct member *member, struct arena *arena,
                                 struct sequence *oldest, struct error *err)
{
    struct db *capture = site->source.capture;
    struct registrations registrations = {0};
    bool is_queued = route_is_queue(site->set.route);
    bool ok = !site->source.has_control_tables ||
              (registrations_read(capture, arena, &registrations, err) &&
               (!is_queued || queue_tables_read(capture, site->set.route, arena, &registrations, err)));
    const struct registration *found = registrations_find(&registrations, member->source_schema, member->source_name);
    *oldest =
        ok && found != NULL && (is_queued || text_equal(found->state, "A")) ? found->oldest : (struct sequence){0};
    return ok;
}

/* A copy made from a snapshot may be out of date, so the user must confirm with --from now that it is not. */
static bool check_not_from_snapshot(const struct set_site *site, const struct member *member, struct arena *arena,
                                    struct error *err)
{
    const char *identity = NULL;
    bool is_prepared = false;
    if (!log_retention_exists(&site->source, &is_prepared, err) ||
        !catalog_read_identity(site->target, arena, &identity, err)) {
        return false;
    }
    if (is_prepared || (text_equal(identity, site->source.identity) && !db_same(site->source.data, site->target))) {
        error_set(err, ERROR_STOP, "`load prepare` keeps no changes to table %s for this copy", member->source_name);
        return error_hint(err, "prepare it, and make the copy again; or give --from now, if the table has not changed "
                               "since the copy was made");
    }
    return true;
}

bool start_position_choose(struct set_site *site, struct planned_member *planned, struct arena *arena,
                           struct error *err)
{
    const char *from = planned->spec->from;
    struct member *member = &planned->member;
    struct sequence oldest = {0};
    struct position position;
    if (planned->spec->load == LOAD_NONE && member_is_logged(member) &&
        !log_retention_find(&site->source, member, arena, &oldest, err)) {
        return false;
    }
    planned->is_retained = !sequence_is_zero(oldest);
    if (planned->is_retained && !set_is_staged(&site->set)) {
        error_set(err, ERROR_STOP, "`load prepare` has kept the changes to table %s for the staged route",
                  member->source_name);
        return error_hint(err, "give --via staged");
    }
    member->load_point = from == NULL && planned->is_retained ? oldest : member->load_point;
    if (from == NULL && planned->spec->load == LOAD_NONE && member->complete && !planned->is_retained) {
        return check_not_from_snapshot(site, member, arena, err);
    }
    if (from == NULL || text_equal(from, FROM_NOW)) {
        return true;
    }
    bool is_captured = set_is_captured(&site->set);
    if (is_captured && !planned->is_retained && !find_oldest_captured(site, member, arena, &oldest, err)) {
        return false;
    }
    if (is_captured ? sequence_is_zero(oldest)
                    : site->member_count > 0 || site->source.data->driver->source->parse_position == NULL) {
        return fail_as_not_kept(site->source.data, member, from, err);
    }
    if (!start_position_parse(site->source.data, from, is_captured ? sequence_epoch(oldest) : 1, &position, err)) {
        return false;
    }
    if (is_captured ? sequence_before(position.sequence, oldest) : position.token[0] == '\0') {
        return fail_as_not_kept(site->source.data, member, from, err);
    }
    member->load_point = position.sequence;
    site->start = is_captured ? site->start : position;
    return true;
}

bool start_position_move(const struct set_site *site, const struct member *member, const char *from,
                         struct sequence *point, struct error *err)
{
    struct db *source = site->source.data;
    const struct table *table = schema_find(&site->source.tables, member->source_schema, member->source_name);
    struct position position;
    if (from == NULL) {
        return start_position_check_overlap(member, err) ||
               error_hint(err, "give the copy's exact log position with --from, which is `now` if the source has not "
                               "changed since it was made");
    }
    if (text_equal(from, FROM_NOW) && table != NULL) {
        return start_position_current(source, &site->set, table, sequence_epoch(*point), point, err);
    }
    if (!start_position_parse(source, from, sequence_epoch(*point), &position, err)) {
        return false;
    }
    if (sequence_before(position.sequence, *point)) {
        return fail_as_not_kept(site->source.data, member, from, err);
    }
    *point = position.sequence;
    return true;
}
