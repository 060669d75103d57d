#include "catalog/target_types.h"

#include <ctype.h>

#include "model/position.h"

static const struct target_type types[] = {
    {"copy", STRUCTURE_COPY, .own_count = 0},
    {"user-copy", STRUCTURE_COPY, .own_count = 0},
    {"point-in-time", STRUCTURE_POINT_IN_TIME, OWN_LOGMARKER, .own_count = 1},
    {"ccd", STRUCTURE_CCD, OWN_COMMITSEQ, .own_count = 4, .is_ccd = true},
    {"ccd", STRUCTURE_JOINED_CCD, OWN_COMMITSEQ, .own_count = 8, .is_ccd = true},
    {"base-aggregate", STRUCTURE_BASE_AGGREGATE, OWN_LLOGMARKER, .own_count = 2, .aggregates = true},
    {"change-aggregate", STRUCTURE_CHANGE_AGGREGATE, OWN_LLOGMARKER, .own_count = 2, .aggregates = true},
    {"replica", STRUCTURE_REPLICA, .is_two_way = true},
    {"master", STRUCTURE_MASTER, .is_two_way = true},
};

const struct target_type *target_type_numbered(int64_t structure)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].structure == structure) {
            return &types[i];
        }
    }
    return NULL;
}

static bool has_same_letters(const char *given, const char *name)
{
    for (;; given++, name++) {
        given += strspn(given, "-_ ");
        name += *name == '-';
        if (*name == '\0' || tolower((unsigned char)*given) != *name) {
            return *given == *name;
        }
    }
}

const struct target_type *target_type_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (has_same_letters(name, types[i].name) && types[i].structure != STRUCTURE_MASTER) {
            return target_type_numbered(types[i].structure);
        }
    }
    return NULL;
}

struct column own_column_describe(enum own_column own)
{
    static const struct column columns[OWN_COUNT] = {
        [OWN_COMMITSEQ] = {.name = "ibmsnap_commitseq", .kind = KIND_BLOB, .size = SEQUENCE_SIZE},
        [OWN_INTENTSEQ] = {.name = "ibmsnap_intentseq", .kind = KIND_INTEGER, .size = 64},
        [OWN_OPERATION] = {.name = "ibmsnap_operation", .kind = KIND_TEXT, .size = 1},
        [OWN_LOGMARKER] = {.name = "ibmsnap_logmarker", .kind = KIND_TIME},
        [OWN_UOWID] = {.name = "ibmsnap_uowid", .kind = KIND_INTEGER, .size = 64},
        [OWN_AUTHID] = {.name = "ibmsnap_authid", .kind = KIND_TEXT, .size = 128},
        [OWN_REJ_CODE] = {.name = "ibmsnap_rej_code", .kind = KIND_TEXT, .size = 1},
        [OWN_APPLY_QUAL] = {.name = "ibmsnap_apply_qual", .kind = KIND_TEXT, .size = 150},
        [OWN_LLOGMARKER] = {.name = "ibmsnap_llogmarker", .kind = KIND_TIME},
        [OWN_HLOGMARKER] = {.name = "ibmsnap_hlogmarker", .kind = KIND_TIME},
    };
    struct column column = columns[own];
    column.bookkeeping = true;
    column.built_in = true;
    column.binary_safe = true;
    column.bounded = true;
    column.form = column.kind == KIND_TIME ? FORM_INSTANT : FORM_PLAIN;
    column.scale = column.kind == KIND_TIME ? 6 : 0;
    return column;
}
