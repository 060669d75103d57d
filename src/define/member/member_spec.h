/* Resolves a user's description of a member into its definition, or says why it is impossible. */
#pragma once

#include "define/set/sets.h"
#include "define/source/registration.h"
#include "mapping/projection.h"

enum load_kind {
    LOAD_AUTO,
    LOAD_MANUAL,
    LOAD_NONE
};

/* A column as an ASNCLP script gives it: already in parts, so that a name may contain anything. */
struct listed_column {
    enum listed_kind {
        LISTED_IMAGE,
        LISTED_BEFORE_IMAGE,
        LISTED_COMPUTED,
        LISTED_EITHER /* an image if `source` names one, and otherwise computed */
    } kind;
    const char *source; /* a column, or SQL */
    const char *name;   /* at the target; NULL for the source's */
};

/* A zeroed one asks for a plain copy. */
struct member_spec {
    const struct member *model; /* a member to copy: its type, columns and, without `conditions`, predicates */
    const struct target_type *type;
    bool keeps_history; /* for a CCD table: not condensed */
    bool starts_empty;  /* for a CCD table: not complete */
    bool is_internal;
    bool avoids_internal;
    struct text_list columns;
    struct text_list key;
    struct text_list computed;
    struct text_list group_by;
    struct text_list conditions;
    struct listed_column *listed; /* appended after the other columns */
    size_t listed_count;
    bool lists_all; /* `listed` has all the columns */
    bool is_keyless;
    bool sets_choice; /* use `choice`, instead of deriving it from how the columns are given */
    enum column_choice choice;
    const char *change_predicate;
    enum load_kind load;
    const char *from;         /* the value of --from, or NULL */
    bool takes_all;           /* a new source column counts as a change to the member */
    bool sets_conflict_level; /* store `conflict_level` in the source's registration */
    enum conflict_level conflict_level;
};

struct planned_member {
    const struct member_spec *spec;
    struct registration_edit *edit;
    struct member member;
    struct projection projection;
    bool is_retained; /* see log_retention.h */
};

/* Both append to the member's columns. The first takes NAME, NEW=NAME or NAME AS NEW; the second NAME=SQL. */
MUST_CHECK bool member_spec_add_columns(struct planned_member *planned, const struct text_list *texts,
                                        struct arena *arena, struct error *err);
MUST_CHECK bool member_spec_add_computed(struct planned_member *planned, const struct text_list *texts,
                                         struct arena *arena, struct error *err);
/* Appends the spec's listed columns, and applies its `choice`. */
MUST_CHECK bool member_spec_add_listed(struct planned_member *planned, struct arena *arena, struct error *err);
/* Joins the conditions with AND; NULL if there are none. */
const char *member_spec_join_conditions(const struct text_list *conditions, struct arena *arena);
/* Completes planned->member with its projection and signature, and adds its needs to the registration. */
MUST_CHECK bool member_spec_finish(struct planned_member *planned, const struct set_site *site, struct arena *arena,
                                   struct error *err);
/* `planned` comes with its spec and edit filled in, and must not be moved afterwards. */
MUST_CHECK bool member_spec_resolve(struct planned_member *planned, const struct set_site *site,
                                    const struct pairing *pairing, struct arena *arena, struct error *err);
