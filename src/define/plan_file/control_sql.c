#include "define/plan_file/control_sql.h"

#include "define/plan_file/print.h"

static void plan_identity_table(struct db *db, struct plan *plan)
{
    catalog_plan_schema(db, plan);
    catalog_plan_tables(db, CONTROL_IDENTITY, plan);
}

static bool plan_source(struct session *session, const char *database, const struct db *prepared, struct error *err)
{
    struct db *capture = NULL;
    const char *url = NULL;
    if (!servers_resolve(&session->servers, database, &url, err) ||
        !db_open(url, session->capture_schema, DB_CAPTURE, DB_EXISTING, &capture, err)) {
        return false;
    }
    session_adopt(session, capture);
    if (prepared == NULL || !db_same(prepared, capture) ||
        !text_equal(prepared->control_schema, capture->control_schema)) {
        plan_identity_table(capture, &session->plan);
    }
    catalog_plan_tables(capture, CONTROL_CAPTURE, &session->plan);
    if (capture->driver->source->plan_own_tables != NULL) {
        capture->driver->source->plan_own_tables(capture, &session->plan);
    }
    return true;
}

bool control_sql_print(struct session *session, const char *database, unsigned roles, FILE *out, struct error *err)
{
    struct db *db = NULL;
    if (roles & (ROLE_CONTROL | ROLE_TARGET)) {
        if (!session_open(session, database, DB_DEFERRED, &db, err)) {
            return false;
        }
        plan_identity_table(db, &session->plan);
    }
    if (roles & ROLE_CONTROL) {
        catalog_plan_tables(db, CONTROL_APPLY, &session->plan);
    }
    if (roles & ROLE_TARGET) {
        catalog_plan_tables(db, CONTROL_TARGET, &session->plan);
    }
    SCOPED(plan_file_free) struct plan_file plan_file = {0};
    bool ok = (!(roles & ROLE_SOURCE) || plan_source(session, database, db, err)) &&
              plan_file_add_plan(&(struct plan_recorder){.plan_file = &plan_file}, &session->plan, err);
    if (ok) {
        plan_file_print(&plan_file, NULL, out);
    }
    return ok;
}
