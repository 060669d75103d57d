#include "admin/members.h"

#include "admin/sources.h"

static const char *which_member(struct admin *admin, const struct db *db, const struct member *member)
{
    return sql_format(db, &admin->arena, "target_owner = %S AND target_table = %S", member->target_schema,
                      member->target_name);
}

void member_plan_unlisting(struct admin *admin, const struct set_site *site, const struct member *member)
{
    const char *set = set_condition(site->control, &site->set, &admin->arena);
    const char *which = which_member(admin, site->control, member);
    plan_sql(&admin->plan, site->control, "DELETE FROM %C WHERE %R AND %R", "ibmsnap_subs_cols", set, which);
    plan_sql(&admin->plan, site->control, "DELETE FROM %C WHERE %R AND %R", "ibmsnap_subs_membr", set, which);
}

static bool open_set(struct admin *admin, const struct member_request *request, struct set_site *site,
                     struct error *err)
{
    return set_site_find(admin, request->control, request->qualifier, request->set, site, err) &&
           set_site_connect(admin, site, err);
}

bool admin_member_add(struct admin *admin, const struct member_request *request, struct error *err)
{
    struct set_site site;
    const struct table *table = NULL;
    size_t planned = 0;
    if (!open_set(admin, request, &site, err) || !select_table(&site.source, request->table, &table, err)) {
        return false;
    }
    struct pairing pairing = request->as != NULL ? pair_as(site.target, table, request->as, &admin->arena)
                                                 : pair_by_default(site.source.data, site.target, table,
                                                                   &(struct text_list){0}, &admin->arena);
    if (!members_plan(admin, &site, &pairing, 1, &request->options, &planned, err) ||
        !findings_require_none(&admin->findings, err)) {
        return false;
    }
    if (planned == 0) {
        error_set(err, ERROR_STOP, "table %s is already a member of set %s", table->label, site.set.name);
        return error_hint(
            err, "reload it with `spillway member alter --refresh`, redefine it after a change of structure with "
                 "--replace, or copy it once more with --as NAME");
    }
    return admin_carry_out(admin, err);
}

/* The target's name comes first, since it is the one that is unique. */
static bool find_member(const struct set_site *site, const char *name, const struct member **found, struct error *err)
{
    size_t by_source = 0;
    for (const struct member *member = site->members; member < site->members + site->member_count; member++) {
        if (name_means(site->target, name, member->target_schema, member->target_name)) {
            *found = member;
            return true;
        }
        if (name_means(site->source.data, name, member->source_schema, member->source_name)) {
            *found = member;
            by_source++;
        }
    }
    if (by_source != 1) {
        error_set(err, ERROR_STOP, "set %s has %s member for table %s", site->set.name,
                  by_source == 0 ? "no" : "more than one", name);
        return error_hint(err, "name a target table that `spillway member list` shows");
    }
    return true;
}

bool admin_member_refresh(struct admin *admin, const struct member_request *request, struct error *err)
{
    struct set_site site;
    const struct member *member = NULL;
    if (!open_set(admin, request, &site, err) || !find_member(&site, request->table, &member, err)) {
        return false;
    }
    plan_sql(&admin->plan, site.control, "UPDATE %C SET generation = %l, member_state = 'N' WHERE %R AND %R",
             "ibmsnap_subs_membr", catalog_new_generation(), set_condition(site.control, &site.set, &admin->arena),
             which_member(admin, site.control, member));
    return admin_carry_out(admin, err);
}

static bool shares_its_source(const struct set_site *site, const struct member *member)
{
    for (const struct member *other = site->members; other < site->members + site->member_count; other++) {
        if (other != member && text_equal(other->source_schema, member->source_schema) &&
            text_equal(other->source_name, member->source_name)) {
            return true;
        }
    }
    return false;
}

bool admin_member_drop(struct admin *admin, const struct member_request *request, struct error *err)
{
    struct set_site site;
    const struct member *member = NULL;
    if (!open_set(admin, request, &site, err) || !find_member(&site, request->table, &member, err)) {
        return false;
    }
    struct db *data = site.source.data;
    /* The control server comes last, so that it commits first and a running Apply never misses a row that it expects.
     */
    plan_sql(&admin->plan, site.target, "DELETE FROM %C WHERE set_id = %S AND %R", "spillway_member", site.set.id,
             which_member(admin, site.target, member));
    member_plan_unlisting(admin, &site, member);
    if (site.member_count == 1) {
        /* Nothing would read the set's log any more. The next member starts afresh. */
        plan_sql(&admin->plan, site.control, "UPDATE %C SET generation = generation + 1 WHERE %R", "ibmsnap_subs_set",
                 set_condition(site.control, &site.set, &admin->arena));
        return admin_carry_out(admin, err) && set_await_release(admin, &site, err) &&
               set_plan_leaving_source(admin, &site.source, site.set.id, err) && admin_carry_out(admin, err);
    }
    if (site.source.has_control_tables) {
        plan_alone(&admin->plan, site.source.capture, "DELETE FROM %C WHERE set_id = %S AND %R", "ibmsnap_pruncntl",
                   site.set.id, which_member(admin, site.source.capture, member));
    }
    return (set_is_staged(&site.set) || shares_its_source(&site, member) ||
            data->driver->source->plan_forget(data, set_log_name(&site.set, &admin->arena), member->source_schema,
                                              member->source_name, &admin->plan, err)) &&
           admin_carry_out(admin, err);
}
