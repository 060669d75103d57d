#include "compare/repair.h"

#include "mapping/transform.h"

enum repair_operation {
    REPAIR_REMOVE, /* one row that is equal in every column */
    REPAIR_DELETE,
    REPAIR_MARK_DELETED, /* in a CCD table */
    REPAIR_UPDATE,
    REPAIR_INSERT
};

/* What a spooled record starts with. The row follows. */
struct record_header {
    uint32_t table;
    enum repair_operation operation;
};

struct repair repair_start(const struct compare_context *context, const struct compared_table *const *compared_tables,
                           size_t count)
{
    return (struct repair){context, compared_tables, count, .spools = {EMPTY_SPOOL, EMPTY_SPOOL}};
}

void repair_free(struct repair *repair)
{
    for (enum side side = SIDE_SOURCE; side < SIDE_COUNT; side++) {
        spool_free(&repair->spools[side]);
        if (repair->writers[side].target != NULL) {
            repair->writers[side].target->close(repair->writers[side].target);
        }
    }
    arena_free(&repair->rows);
    arena_free(&repair->arena);
}

static bool spool_row(struct repair *repair, struct record_header header, const struct row_difference *difference,
                      struct error *err)
{
    enum side side = header.operation >= REPAIR_UPDATE ? SIDE_SOURCE : SIDE_TARGET;
    SCOPED(buffer_free) struct buffer encoded = {0};
    bool ok = true;
    row_encode(difference->rows[side], compared_table_width(repair->compared_tables[header.table]), &encoded);
    for (int64_t left = difference->is_keyed ? 1 : difference->counts[side]; ok && left > 0; left--) {
        ok = spool_add(&repair->spools[side], &header, sizeof header, encoded.bytes, encoded.length, err);
    }
    return ok;
}

bool repair_add(struct repair *repair, size_t table, const struct row_difference *difference, struct error *err)
{
    const struct member *member = repair->compared_tables[table]->member;
    int64_t wanted = difference->counts[SIDE_SOURCE];
    int64_t found = difference->counts[SIDE_TARGET];
    if (difference->is_keyed && wanted > 1) {
        error_set(err, ERROR_STOP, "the key of target table %s is not unique among the source's rows",
                  member->target_name);
        err->cause = CAUSE_DUPLICATE_KEY;
        return error_hint(
            err,
            "verify without --repair lists those keys: correct the rows, or redefine the member with another --key");
    }
    if (wanted == 1 && found == 1) {
        return spool_row(repair, (struct record_header){(uint32_t)table, REPAIR_UPDATE}, difference, err);
    }
    enum repair_operation removal = !difference->is_keyed                 ? REPAIR_REMOVE
                                    : member->type->is_ccd && wanted == 0 ? REPAIR_MARK_DELETED
                                                                          : REPAIR_DELETE;
    return (found == 0 || spool_row(repair, (struct record_header){(uint32_t)table, removal}, difference, err)) &&
           (wanted == 0 || spool_row(repair, (struct record_header){(uint32_t)table, REPAIR_INSERT}, difference, err));
}

static bool open_writer(struct repair *repair, enum side side, struct error *err)
{
    struct side_writer *writer = &repair->writers[side];
    struct table_map *table_map = &writer->table_map;
    *table_map = (struct table_map){repair->count, ARENA_NEW(&repair->arena, struct projection, repair->count),
                                    .mappings = ARENA_NEW(&repair->arena, struct mapping, repair->count)};
    for (size_t i = 0; i < repair->count; i++) {
        table_map->projections[i] = repair->compared_tables[i]->projection;
        table_map->mappings[i] =
            side == SIDE_SOURCE ? repair->compared_tables[i]->mapping : repair->compared_tables[i]->own_mapping;
    }
    writer->nets = ARENA_NEW(&repair->arena, struct net, repair->count);
    return repair->db->driver->target->open(repair->db, table_map->mappings, repair->count,
                                            repair->context->set->fire_triggers, &writer->target, err);
}

/* Fills in the row's ibmsnap_ columns, as for a change that was committed at the snapshot's position. */
static void set_own_columns(struct repair *repair, const struct side_writer *writer, struct record_header header,
                            struct value *row, struct arena *arena)
{
    const struct projection *projection = &writer->table_map.projections[header.table];
    repair->intent += projection->member->type->is_ccd;
    const struct change_metadata metadata = {&repair->transaction, repair->intent,
                                             header.operation == REPAIR_INSERT   ? CHANGE_INSERT
                                             : header.operation == REPAIR_UPDATE ? CHANGE_UPDATE
                                                                                 : CHANGE_DELETE};
    const struct value *own = transform_row(repair->db, &writer->table_map, header.table, NULL, NULL, &metadata, arena);
    for (size_t i = 0; i < projection->layout.column_count; i++) {
        row[i] = projection->value_sources[i].from == FROM_OWN_COLUMN ? own[i] : row[i];
    }
}

static void encode_as_source(const struct db *target, const struct compared_table *compared, struct value *row,
                             struct arena *arena)
{
    const struct mapping *own = &compared->own_mapping;
    for (size_t i = 0; own->encoding != compared->mapping.encoding && i < own->column_count; i++) {
        struct value *value = &row[own->columns[i].index];
        *value = db_model_value(target, own->encoding, own->columns[i].target, value, arena);
    }
}

/*
 * Enforced foreign keys hold only once everything is written. So all rows of a table that has them go into one net,
 * whichever side they were read from.
 */
static void add_to_net(struct repair *repair, enum side side, struct cursor record)
{
    struct arena *arena = &repair->rows;
    struct record_header header;
    cursor_copy(&record, &header, sizeof header);
    struct side_writer *writer = &repair->writers[side];
    const struct compared_table *compared = repair->compared_tables[header.table];
    struct cursor kept = cursor_over(arena_copy(arena, record.at, record.remaining), record.remaining);
    struct value *row = ARENA_NEW(arena, struct value, compared_table_width(compared));
    row_decode(&kept, row, compared_table_width(compared));
    if (side == SIDE_TARGET && writer->target->is_linked(writer->target, header.table)) {
        writer = &repair->writers[SIDE_SOURCE];
        encode_as_source(repair->db, compared, row, arena);
    }
    if (compared->projection.needs_transform && header.operation >= REPAIR_MARK_DELETED) {
        set_own_columns(repair, writer, header, row, arena);
    }
    struct net *net = &writer->nets[header.table];
    struct row_list *lists[] = {[REPAIR_REMOVE] = &net->removed,
                                [REPAIR_DELETE] = &net->deleted,
                                [REPAIR_MARK_DELETED] = &net->updated,
                                [REPAIR_UPDATE] = &net->updated,
                                [REPAIR_INSERT] = &net->inserted};
    row_list_add(lists[header.operation], row, arena);
}

/* `finished` is the side whose last rows are in the nets, or SIDE_COUNT if more will come. */
static bool write_nets(struct repair *repair, enum side finished, struct error *err)
{
    static const enum side sides[] = {SIDE_TARGET, SIDE_SOURCE};
    int64_t reworked = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(sides); i++) {
        struct side_writer *writer = &repair->writers[sides[i]];
        ok = writer->target->write(writer->target, writer->nets, sides[i] == finished ? WRITE_NET : WRITE_PARTIAL,
                                   &reworked, err);
        memset(writer->nets, 0, writer->table_map.count * sizeof *writer->nets);
    }
    arena_free(&repair->rows);
    return ok;
}

static bool write_side(struct repair *repair, enum side side, struct error *err)
{
    struct spool_reader reader = {0};
    struct cursor record;
    bool ok = true;
    while (ok && (ok = spool_next(&repair->spools[side], &reader, &record, err)) && record.at != NULL) {
        add_to_net(repair, side, record);
        ok = repair->rows.used < repair->context->memory / 4 || write_nets(repair, SIDE_COUNT, err);
    }
    buffer_free(&reader.window);
    spool_truncate(&repair->spools[side], 0);
    return ok && write_nets(repair, side, err);
}

bool repair_open(struct repair *repair, struct db *db, struct error *err)
{
    bool is_open = repair->db != NULL;
    repair->db = db;
    return is_open || (open_writer(repair, SIDE_SOURCE, err) && open_writer(repair, SIDE_TARGET, err));
}

/* Deletes come before inserts, since the target may treat two keys as equal, or have unique indexes. */
bool repair_write(struct repair *repair, struct error *err)
{
    return write_side(repair, SIDE_TARGET, err) && write_side(repair, SIDE_SOURCE, err);
}

bool repair_confirm(const struct repair *repair, size_t table, struct table_sum wanted, bool *is_equal,
                    struct error *err)
{
    const struct snapshot_pair written = {repair->context, .target = repair->db, .target_range = repair->range};
    struct table_sum found;
    bool ok = ranges_sum(&written, SIDE_TARGET, repair->compared_tables[table], &found, err);
    *is_equal = found.rows == wanted.rows && found.hash == wanted.hash;
    return ok;
}
