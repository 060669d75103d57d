#include "admin/asnclp/run/member_difference.h"

#include <strings.h>

static const struct member_column *find_column(const struct member *member, const char *name)
{
    for (size_t i = 0; i < member->column_count; i++) {
        if (text_equal(member->columns[i].target_name, name)) {
            return &member->columns[i];
        }
    }
    return NULL;
}

static bool names_column(const struct member_spec *spec, const struct member_column *column)
{
    bool names = false;
    for (size_t i = 0; !names && i < spec->listed_count; i++) {
        names = strcasecmp(spec->listed[i].source, column->expression) == 0;
    }
    return names;
}

/*
 * `lacking`, which is the existing member or the requested one, does not have the column. That is no difference if both
 * take all of the source's columns: the set's ON DDL policy then decides which those are.
 */
static bool is_implicit_column(const struct member *member, const struct planned_member *asked,
                               const struct member *lacking, const struct member_column *column)
{
    bool is_chosen = lacking == member ? names_column(asked->spec, column)
                                       : asked->spec->lists_all &&
                                             table_find_column(asked->edit->table, column->expression, false) >= 0;
    return member->choice != CHOICE_LISTED && asked->member.choice != CHOICE_LISTED && !column_is_computed(column) &&
           text_equal(column->target_name + (column->type == COLUMN_BEFORE), column->expression) && !is_chosen &&
           find_column(lacking, column->expression) == NULL;
}

static const char *find_mismatch(const struct member *member, const struct planned_member *asked, struct arena *arena)
{
    const struct member *wanted = &asked->member;
    if (member->type != wanted->type || member->condensed != wanted->condensed ||
        member->complete != wanted->complete) {
        return "with another type";
    }
    if (!text_equal(wanted->change_predicate, member->change_predicate)) {
        return "with another CHANGES WHERE";
    }
    for (size_t i = 0; i < member->column_count; i++) {
        const struct member_column *old = &member->columns[i];
        const struct member_column *new = find_column(wanted, old->target_name);
        if (new == NULL ? !is_implicit_column(member, asked, wanted, old)
                        : new->type != old->type ||
                              (!column_is_computed(old) && !text_equal(new->expression, old->expression))) {
            return arena_format(arena, new == NULL ? "with the column %s too" : "with another meaning for column %s",
                                old->target_name);
        }
        if (new != NULL && (new->is_key != old->is_key)) {
            return "with another key";
        }
    }
    for (size_t i = 0; i < wanted->column_count; i++) {
        const struct member_column *new = &wanted->columns[i];
        bool is_group = wanted->type->aggregates && new->type != COLUMN_AGGREGATE;
        if ((new->is_key || is_group) && find_column(member, new->target_name) == NULL) {
            return is_group ? "with other groups" : "with another key";
        }
    }
    return NULL;
}

struct member_difference member_difference_find(const struct member *member, const struct planned_member *asked,
                                                bool is_at_source, struct arena *arena)
{
    const struct member *wanted = &asked->member;
    if (!member_has_source(member, wanted->source_schema, wanted->source_name)) {
        return (struct member_difference){arena_format(arena, "with the source table %s", member->source_name),
                                          .needs_drop = true};
    }
    const struct registration *registration = &asked->edit->new;
    bool is_internal = is_at_source && member_has_target(member, registration->ccd_schema, registration->ccd_table);
    if (asked->spec->is_internal != is_internal) {
        return (struct member_difference){is_internal ? "and is internal" : "and is not internal", .needs_drop = true};
    }
    if (wanted->change_predicate == NULL && member->change_predicate != NULL) {
        return (struct member_difference){"with a CHANGES WHERE", .needs_drop = true};
    }
    struct member_difference difference = {.mismatch = find_mismatch(member, asked, arena)};
    struct member_spec *spec = &difference.alteration.spec;
    for (size_t i = 0; i < wanted->column_count; i++) {
        const struct member_column *new = &wanted->columns[i];
        const struct member_column *old = find_column(member, new->target_name);
        if (old == NULL ? !is_implicit_column(member, asked, member, new)
                        : !text_equal(old->expression, new->expression)) {
            enum listed_kind kind = column_is_computed(new)      ? LISTED_COMPUTED
                                    : new->type == COLUMN_BEFORE ? LISTED_BEFORE_IMAGE
                                                                 : LISTED_IMAGE;
            *ARENA_PUSH(arena, spec->listed, spec->listed_count) =
                (struct listed_column){kind, new->expression, new->target_name};
        }
    }
    spec->conditions = asked->spec->conditions;
    spec->sets_choice = asked->spec->sets_choice
                            ? member->choice != wanted->choice
                            : (member->choice == CHOICE_LISTED) != (wanted->choice == CHOICE_LISTED);
    spec->choice = wanted->choice;
    difference.alteration.all_rows = wanted->predicate == NULL;
    difference.alters =
        spec->listed_count > 0 || spec->sets_choice || !text_equal(member->predicate, wanted->predicate);
    return difference;
}
