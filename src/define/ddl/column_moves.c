#include "define/ddl/column_moves.h"

#include <strings.h>

#include "db/value/value_json.h"

/* The notes are a list of [original name or null, name, name after the step to come or null]. */
#define NOTES_KEY "moves"
#define TABLE_KEY "target_table"

static bool is_same_name(const struct column_moves *moves, const char *a, const char *b)
{
    return a != NULL && b != NULL && (moves->ignores_case ? strcasecmp(a, b) : strcmp(a, b)) == 0;
}

static struct column_move *find_named(const struct column_moves *moves, const char *name)
{
    for (struct column_move *move = moves->items; move < moves->items + moves->count; move++) {
        if (is_same_name(moves, move->name, name)) {
            return move;
        }
    }
    return NULL;
}

static bool has_column(const struct column_moves *moves, const struct member *member, const char *name)
{
    bool has = false;
    for (size_t i = 0; i < member->column_count; i++) {
        has |= is_same_name(moves, member->columns[i].target_name, name);
    }
    return has;
}

static bool is_added(const struct column_moves *moves, const struct altered_member *altered, const char *name)
{
    const struct member added = {.columns = altered->member.columns + altered->first_added,
                                 .column_count = altered->member.column_count - altered->first_added};
    return has_column(moves, &added, name);
}

static const char *free_name(const struct column_moves *moves, const char *stem, const char *suffix)
{
    const char *name = spare_column_name(stem, suffix, 1, moves->arena);
    for (int number = 2; find_named(moves, name) != NULL || has_column(moves, moves->member, name); number++) {
        name = spare_column_name(stem, suffix, number, moves->arena);
    }
    return name;
}

static void claim(struct column_moves *moves, const char *original, const char *name, const char *next_name)
{
    struct column_move *move = find_named(moves, next_name);
    move = move != NULL ? move : find_named(moves, name);
    if (move != NULL) {
        *move = (struct column_move){original != NULL ? arena_text(moves->arena, original) : NULL, move->name,
                                     .is_foreign = false};
    }
}

static void find_columns(struct column_moves *moves)
{
    json_auto_t *schema = moves->old->stored_schema != NULL ? json_loads(moves->old->stored_schema, 0, NULL) : NULL;
    json_t *notes = json_object_get(schema, NOTES_KEY);
    moves->is_resumed = notes != NULL;
    for (size_t i = 0; i < json_array_size(notes); i++) {
        json_t *note = json_array_get(notes, i);
        claim(moves, json_string_value(json_array_get(note, 0)), json_string_value(json_array_get(note, 1)),
              json_string_value(json_array_get(note, 2)));
    }
    for (size_t i = 0; notes == NULL && i < moves->old->column_count; i++) {
        claim(moves, moves->old->columns[i].target_name, moves->old->columns[i].target_name, NULL);
    }
    for (size_t i = 0; notes == NULL && i < moves->old->kept_count; i++) {
        claim(moves, moves->old->kept[i].target_name, moves->old->kept[i].target_name, NULL);
    }
}

struct column_moves column_moves_start(const struct member *old, const struct altered_member *altered,
                                       const struct table *target, bool ignores_case, struct arena *arena)
{
    struct column_moves moves = {old,
                                 &altered->member,
                                 ignores_case,
                                 .items = ARENA_NEW(arena, struct column_move, target->column_count),
                                 target->column_count,
                                 arena};
    for (size_t i = 0; i < moves.count; i++) {
        moves.items[i] = (struct column_move){NULL, target->columns[i].name, target->columns[i].name, true};
    }
    find_columns(&moves);
    for (struct column_move *move = moves.items; move < moves.items + moves.count; move++) {
        if (move->original == NULL) {
            move->wanted = move->is_foreign || is_added(&moves, altered, move->name) ? move->name : NULL;
            continue;
        }
        move->wanted = is_same_name(&moves, move->original, move->name) ? move->name : move->original;
        for (size_t i = 0; i < altered->change_count; i++) {
            move->wanted =
                text_equal(altered->changes[i].name, move->original) ? altered->changes[i].new_name : move->wanted;
        }
        /* A table that cannot be reloaded keeps a column that its source has dropped. */
        if (move->wanted == NULL && !member_can_reload(old)) {
            move->wanted =
                has_column(&moves, moves.member, move->name) ? free_name(&moves, move->name, "_dropped") : move->name;
        }
    }
    return moves;
}

bool column_moves_own(const struct column_moves *moves, const char *name)
{
    const struct column_move *move = find_named(moves, name);
    return move != NULL && !move->is_foreign;
}

static bool is_to_be_dropped(const struct column_moves *moves, const struct altered_member *altered, const char *name)
{
    bool is_dropped = false;
    for (size_t i = 0; i < altered->change_count; i++) {
        is_dropped |= is_same_name(moves, altered->changes[i].name, name) && altered->changes[i].new_name == NULL;
    }
    return is_dropped;
}

/* No step changes the columns' order, and new ones come last. */
bool column_moves_explain(const struct column_moves *moves, const struct altered_member *altered,
                          const struct table *former, const struct table *present)
{
    size_t next = 0;
    for (const struct column *old = former->columns; old < former->columns + former->column_count; old++) {
        const struct column_move *move = next < moves->count ? &moves->items[next] : NULL;
        if (move != NULL && is_same_name(moves, move->is_foreign ? move->name : move->original, old->name)) {
            const struct column *now = &present->columns[next++];
            if (old->number != now->number || !(text_equal(old->type, now->type) || column_is_widened(old, now))) {
                return false;
            }
        } else if (!is_to_be_dropped(moves, altered, old->name)) {
            return false;
        }
    }
    bool are_added = true;
    for (; next < moves->count; next++) {
        are_added &= !moves->items[next].is_foreign && moves->items[next].original == NULL;
    }
    return are_added;
}

void column_moves_set_aside(struct column_moves *moves, struct column_move *move)
{
    move->wanted = free_name(moves, SET_ASIDE_NAME, "");
}

static bool has_arrived(const struct column_move *move)
{
    return move->name == NULL || text_equal(move->name, move->wanted);
}

/* Drops come first. Columns that wait for each other's names are freed by a temporary name. */
bool column_moves_next(struct column_moves *moves, struct column_move **move, const char **new_name, struct error *err)
{
    struct column_move *end = moves->items + moves->count;
    struct column_move *waiting = NULL;
    *move = NULL;
    for (struct column_move *item = moves->items; item < end; item++) {
        if (has_arrived(item)) {
            continue;
        }
        struct column_move *holder = find_named(moves, item->wanted);
        if (item->wanted == NULL || (*move == NULL && (holder == NULL || holder == item))) {
            *move = item;
        } else if (holder != NULL && (waiting == NULL || has_arrived(holder))) {
            waiting = item;
        }
    }
    if (*move != NULL || waiting == NULL) {
        *new_name = *move != NULL ? (*move)->wanted : NULL;
        return true;
    }
    *move = find_named(moves, waiting->wanted);
    if (!has_arrived(*move)) {
        *new_name = free_name(moves, "spillway", "_moving");
        return true;
    }
    if ((*move)->is_foreign && !member_can_reload(moves->old)) {
        *new_name = (*move)->wanted = free_name(moves, (*move)->name, "_dropped");
        return true;
    }
    error_set(err, ERROR_STOP, "column %s is to be named %s, but the table already has a column of that name",
              waiting->name, waiting->wanted);
    return error_hint(err, "rename or drop one of the two at the target, then run this again");
}

const char *column_moves_note(const struct column_moves *moves, const struct column_move *move, const char *new_name)
{
    json_t *notes = json_array();
    for (const struct column_move *item = moves->items; item < moves->items + moves->count; item++) {
        if (!item->is_foreign && item->name != NULL) {
            json_array_append_new(notes,
                                  json_pack("[s?, s, s?]", item->original, item->name, item == move ? new_name : NULL));
        }
    }
    for (size_t i = 0; move == NULL && i < moves->member->column_count; i++) {
        const char *name = moves->member->columns[i].target_name;
        if (find_named(moves, name) == NULL) {
            json_array_append_new(notes, json_pack("[n, s, n]", name));
        }
    }
    json_t *schema = json_loads(moves->old->stored_schema, 0, NULL);
    schema = json_is_object(schema) ? schema : json_pack("{s:o?}", "unreadable", schema);
    json_object_set_new(schema, NOTES_KEY, notes);
    json_object_set_new(schema, TABLE_KEY, json_string(moves->member->target_name));
    return json_finish(schema, moves->arena);
}

/* A member's rename is undone before it is marked as dropped, and another table may have that name by now. */
const char *column_moves_table_name(const struct member *old, struct arena *arena)
{
    json_auto_t *schema = old->state != MEMBER_DROPPED ? json_of_text(old->stored_schema) : NULL;
    const char *name = arena_text(arena, json_string_value(json_object_get(schema, TABLE_KEY)));
    return name != NULL ? name : old->target_name;
}
