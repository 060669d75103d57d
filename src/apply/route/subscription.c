#include "apply/route/subscription.h"

bool subscription_read_registrations(struct context *context, struct error *err)
{
    return registrations_read(context->db.capture, &context->arena, &context->catalog.registrations, err);
}

const char *subscription_condition(struct context *context, const struct member *member)
{
    struct db *capture = context->db.capture;
    return sql_format(capture, &context->arena, "set_id = %S AND %R", context->set->id,
                      member_condition(capture, member, &context->arena));
}

bool subscription_request_loads(struct context *context, const struct sequence *synchpoint, struct error *err)
{
    struct db *capture = context->db.capture;
    SCOPED(sql_free) struct sql sql = {.db = capture};
    for (size_t i = 0; i < context->table_map.count; i++) {
        const struct member *member = &context->members[i];
        if (!checkpoint_is_loaded(&context->checkpoint, i) &&
            !table_load_has_begun(checkpoint_table(&context->checkpoint, i))) {
            sql_add(&sql, "%R; UPDATE %C SET synchpoint = %P WHERE %R;",
                    member_pruncntl_sql(capture, context->set, member, context_control_name(context), &context->arena),
                    "ibmsnap_pruncntl", synchpoint, subscription_condition(context, member));
        }
    }
    return sql.text.length == 0 ||
           db_end(capture, db_begin(capture, DB_WRITE, err) && db_run(capture, err, "%R", sql_text(&sql)), err);
}

bool subscription_renew(struct context *context, size_t member, struct error *err)
{
    return db_run(context->db.capture, err, "UPDATE %C SET generation = %l WHERE %R", "ibmsnap_pruncntl",
                  context->members[member].generation, subscription_condition(context, &context->members[member]));
}
