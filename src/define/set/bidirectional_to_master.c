#include "define/set/bidirectional_to_master.h"

#include "base/clock.h"
#include "checkpoint/commands.h"
#include "define/member/member_plan.h"
#include "define/member/start_position_mark.h"
#include "define/set/bidirectional.h"
#include "mapping/table_map.h"

#define LOCK_TIMEOUT MINUTE

/* Some engines' logs cannot tell what a new index did to a table, so indexes are built before capture starts. */

static bool plan_to_master(struct session *session, const struct set_site *site, struct set_site *to_master,
                           bool replace, struct error *err)
{
    struct member_spec *spec = ARENA_NEW(&session->arena, struct member_spec, 1);
    struct member *members = NULL;
    size_t count = 0;
    bool found = false;
    *spec = (struct member_spec){.type = target_type_numbered(STRUCTURE_MASTER),
                                 .starts_empty = true,
                                 .load = LOAD_NONE,
                                 .from = FROM_NOW,
                                 .takes_all = true};
    if (!members_read(site->control, &site->set, &session->arena, &members, &count, err) ||
        !bidirectional_find_to_master(session, site, to_master, &found, err) ||
        (!found && !source_site_read(session, site->target, &to_master->source, err))) {
        return false;
    }
    to_master->is_new = !found;
    if (to_master->is_new) {
        to_master->set =
            (struct set){site->set.qualifier,   site->set.name,         site->set.id,       .is_to_master = true,
                         .route = ROUTE_STAGED, .activate = SET_ACTIVE, .on_ddl = DDL_STOP, .structure = STRUCTURE_ANY};
    }
    struct requested_member *requested = NULL;
    size_t requested_count = 0;
    for (const struct member *member = members; member < members + count; member++) {
        const struct table *table = NULL;
        if (!replace && members_find_partner(to_master->members, to_master->member_count, member) != NULL) {
            continue;
        }
        if (!table_map_find_target(site->target, &to_master->source.tables, member, &session->arena, &table, err)) {
            return false;
        }
        *ARENA_PUSH(&session->arena, requested, requested_count) =
            (struct requested_member){{table, member->source_schema, member->source_name}, .spec = spec};
    }
    return requested_count == 0 ||
           (set_plan(session, to_master, err) && member_plan_add(session, to_master, requested, requested_count,
                                                                 &(struct member_options){.replace = replace}, err));
}

/* A running Apply calls this too, if it finds the direction missing. */
bool bidirectional_define_to_master(struct session *session, const struct set_site *site, bool replace,
                                    struct error *err)
{
    if (site->set.is_to_master || !set_site_has_replicas(site)) {
        return true;
    }
    if (!session_runs_plans(session)) {
        plan_notice(&session->plan,
                    "Apply's first run registers the replica's tables and defines the to-master direction; what "
                    "is written to them before that is not sent to the master");
        return session_execute(session, err);
    }
    struct set_site to_master;
    SCOPED(db_close_at) struct db *holder = NULL;
    bool taken = false;
    /* The lock's name is shared with earlier releases. */
    bool ok = db_open_again(site->control, DB_DATA, &holder, err) &&
              db_lock(holder, arena_format(&session->arena, "way back %s", site->set.id), LOCK_TIMEOUT, &taken, err) &&
              (taken || error_set(err, ERROR_RETRY, "another process is defining it")) &&
              checkpoint_build_indexes(site->target, site->set.id, &session->arena, err) &&
              plan_to_master(session, site, &to_master, replace, err) && member_plan_execute(session, &to_master, err);
    return ok || error_wrap(err, "defining the direction from the replica to the master");
}
