#include "drivers/mysql/target/ddl.h"

#include <strings.h>

#include "db/constraints.h"
#include "db/plan.h"
#include "db/script.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/schema/describe.h"
#include "drivers/mysql/schema/enum_labels.h"
#include "drivers/mysql/schema/types.h"
#include "drivers/mysql/target/target_check.h"
#include "drivers/mysql/tokens.h"

enum {
    FIXED_KEY_PART_BYTES = 36, /* the most that a number or a time takes */
    ROW_BYTES = 56000,
    MOST_INDEXES = 63
};

struct creation {
    const struct table *source;
    struct arena *arena;
    struct sql body;      /* what follows the table's name */
    struct sql indexes;   /* the clauses of an ALTER TABLE */
    const char **columns; /* if set, gets each column definition that is copied from the source */
};

static bool is_string(const struct column *column)
{
    return column->kind == KIND_TEXT || column->kind == KIND_BLOB || column->kind == KIND_OTHER ||
           column->kind == KIND_ANY ||
           (column->kind == KIND_TIME && (column->form == FORM_PLAIN || column->form == FORM_DURATION));
}

static int64_t declared_bytes(const struct column *column)
{
    enum {
        UUID_LENGTH = 36
    };
    if (!is_string(column)) {
        return FIXED_KEY_PART_BYTES;
    }
    int64_t length = column->form == FORM_UUID                      ? UUID_LENGTH
                     : column->bounded && column->kind != KIND_TIME ? column->size
                                                                    : MY_KEY_BYTES;
    return column->kind == KIND_BLOB ? length : CHARACTER_BYTES * length;
}

/* The bytes of an index that are left for each long column, once the short columns have their full size. */
static int64_t share_of_index(const struct table *table, const size_t *columns, size_t count)
{
    int64_t room = MY_KEY_BYTES;
    int64_t sharing = (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        int64_t bytes = declared_bytes(&table->columns[columns[i]]);
        if (bytes <= MY_KEY_BYTES / (int64_t)count) {
            room -= bytes;
            sharing--;
        }
    }
    return sharing > 0 ? room / sharing : MY_KEY_BYTES;
}

const char *my_unique_index_parts(const struct db *db, const struct table *table, const char *const *names,
                                  size_t count, struct arena *arena)
{
    size_t *columns = ARENA_NEW(arena, size_t, count);
    for (size_t i = 0; i < count; i++) {
        int found = table_find_column(table, names[i], true);
        if (found < 0) {
            return constraint_column_list(db, names, count, arena); /* for the server to refuse */
        }
        columns[i] = (size_t)found;
    }
    struct sql parts = {.db = db};
    bool is_shortened = false;
    for (size_t i = 0; i < count; i++) {
        const struct column *column = &table->columns[columns[i]];
        sql_add(&parts, "%R%N", i == 0 ? "(" : ", ", names[i]);
        if (my_type_of(column) == MY_TEXT) {
            is_shortened = true;
            sql_add(&parts, "(%l)",
                    share_of_index(table, columns, count) / (column->kind == KIND_BLOB ? 1 : CHARACTER_BYTES));
        }
    }
    sql_add(&parts, ")%R", is_shortened ? " COMMENT 'spillway: whole columns'" : "");
    return sql_finish(&parts, arena);
}

static void add_index(struct creation *creation, const struct index *index, const char *const *types)
{
    const struct table *source = creation->source;
    size_t count = index->column_count < MY_MOST_INDEX_PARTS ? index->column_count : MY_MOST_INDEX_PARTS;
    int64_t share = MY_KEY_BYTES / (int64_t)count / CHARACTER_BYTES;
    sql_add(&creation->indexes, "%,ADD INDEX %N (", creation->indexes.text.length, index->name);
    for (size_t i = 0; i < count; i++) {
        enum {
            USUAL_PREFIX = 191
        };
        const char *type = types[index->columns[i]];
        bool is_long = text_starts_with(type, "long") ||
                       (text_starts_with(type, "var") && strtol(strchr(type, '(') + 1, NULL, 10) > share);
        sql_add(&creation->indexes, "%,%N", i, source->columns[index->columns[i]].name);
        if (is_long) {
            sql_add(&creation->indexes, "(%l)", share < USUAL_PREFIX ? share : (int64_t)USUAL_PREFIX);
        }
    }
    sql_add(&creation->indexes, ")");
}

static void add_indexes(struct creation *creation, const char *const *types)
{
    const struct table *source = creation->source;
    if (source->key_count > 0 && !table_is_keyed(source)) {
        add_index(creation, &(struct index){"spillway_key", source->key, source->key_count, .unique = false}, types);
    }
    for (size_t i = 0; i < source->index_count && i < MOST_INDEXES; i++) {
        struct index index = source->indexes[i];
        bool taken = strcasecmp(index.name, "PRIMARY") == 0 || my_validate_name(index.name) != NULL;
        for (size_t j = 0; j < i; j++) {
            taken |= strcasecmp(index.name, source->indexes[j].name) == 0;
        }
        index.name = taken ? arena_format(creation->arena, "spillway_index_%zu", i + 1) : index.name;
        bool repeats_a_column = false;
        for (size_t j = 1; j < index.column_count; j++) {
            for (size_t k = 0; k < j; k++) {
                repeats_a_column |= index.columns[j] == index.columns[k];
            }
        }
        if (!repeats_a_column) {
            add_index(creation, &index, types);
        }
    }
}

static bool requires_primary_keys(const struct creation *creation)
{
    return ((const struct my *)creation->body.db)->requires_primary_keys;
}

static void add_row_id(struct creation *creation)
{
    if (requires_primary_keys(creation)) {
        sql_add(&creation->body, ",\n    %R", creation->body.db->driver->dialect.hidden_key);
    }
}

/* Whatever the database's default, text gets a collation under which different keys stay different. */
static void define_from_model(struct creation *creation, bool same_engine)
{
    const struct table *source = creation->source;
    const char **types = ARENA_NEW(creation->arena, const char *, source->column_count);
    int64_t room = ROW_BYTES;
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        bool is_key = table_is_keyed(source) && table_key_includes(source, i);
        types[i] = my_type_for(column, same_engine, is_key,
                               is_key ? share_of_index(source, source->key, source->key_count) : room, creation->arena);
        room -= !is_key && text_starts_with(types[i], "var") ? declared_bytes(column) : 0;
        sql_add(&creation->body, "%R\n    %N %R%R", i > 0 ? "," : "(", column->name, types[i],
                column->not_null || is_key ? " NOT NULL" : "");
    }
    for (size_t i = 0; table_is_keyed(source) && i < source->key_count; i++) {
        sql_add(&creation->body, "%R%N%R", i == 0 ? ",\n    PRIMARY KEY (" : ", ", source->columns[source->key[i]].name,
                i + 1 == source->key_count ? ")" : "");
    }
    if (!table_is_keyed(source)) {
        add_row_id(creation);
    }
    sql_add(&creation->body, "\n) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE %R",
            my_exact_collation(creation->body.db));
    add_indexes(creation, types);
}

const char *my_target_type(struct db *db, const struct db *source_db, const struct column *source, struct arena *arena)
{
    const char *type = my_type_for(source, source_db->driver == db->driver, false, ROW_BYTES, arena);
    bool is_text = text_starts_with(type, "varchar") || text_equal(type, "longtext");
    return is_text ? arena_format(arena, "%s CHARACTER SET utf8mb4", type) : type;
}

/* The copy has no period, so an index that ends in one gets the two columns that the server uses for it. */
static const char *without_period(const struct creation *creation, const char *name, const char *parts)
{
    const struct table *source = creation->source;
    if (!token_occurs(cursor_over(parts, strlen(parts)), "OVERLAPS") || strrchr(parts, ',') == NULL) {
        return parts;
    }
    struct index index = {.columns = source->key, .column_count = source->key_count};
    for (size_t i = 0; name != NULL && i < source->index_count; i++) {
        index = text_equal(source->indexes[i].name, name) ? source->indexes[i] : index;
    }
    struct sql list = {.db = creation->body.db};
    sql_add(&list, "%R", arena_copy(creation->arena, parts, (size_t)(strrchr(parts, ',') - parts)));
    for (size_t i = index.column_count > 2 ? index.column_count - 2 : 0; i < index.column_count; i++) {
        sql_add(&list, ",%N", source->columns[index.columns[i]].name);
    }
    sql_add(&list, ")");
    return sql_finish(&list, creation->arena);
}

/* Secondary indexes are created after the load, never as unique. An AUTO_INCREMENT column needs its index at once. */
static void take_index(struct creation *creation, struct cursor item, const char **counter)
{
    struct cursor rest = item;
    bool is_primary = token_skip(&rest, "PRIMARY");
    (void)token_skip(&rest, "UNIQUE");
    if (!token_skip(&rest, "KEY")) {
        return;
    }
    const char *name = token_name(token_peek(rest), creation->arena);
    const char *parts = without_period(creation, is_primary ? NULL : name, token_take_list(&rest, creation->arena));
    struct cursor first_part = cursor_over(parts, strlen(parts));
    token_find(&first_part, "(");
    const char *first_column = token_name(token_next(&first_part), creation->arena);
    bool serves_counter = text_equal(first_column, *counter);
    *counter = serves_counter ? NULL : *counter;
    if (is_primary) {
        sql_add(&creation->body, ",\n    PRIMARY KEY %R", parts);
    } else if (serves_counter) {
        sql_add(&creation->body, ",\n    KEY %N %R", name, parts);
    } else if (!token_occurs(item, "HASH")) {
        sql_add(&creation->indexes, "%,ADD INDEX %N %R", creation->indexes.text.length, name, parts);
    }
}

/* Drops a default that uses a sequence, which the target lacks, and an expression that depends on the time zone. */
static const char *column_definition(const struct table *source, struct cursor item, struct arena *arena)
{
    const char *start = item.at;
    const char *end = start + item.remaining;
    int number = table_find_column(source, token_name(token_next(&item), arena), true);
    const char *left_out = number >= 0 && my_depends_on_zone(source, &source->columns[number]) ? "GENERATED"
                           : token_occurs(item, "nextval")                                     ? "DEFAULT"
                                                                                               : NULL;
    for (struct token token; left_out != NULL && (token = token_next(&item)).kind != TOKEN_END;) {
        end = token_is(token, left_out) && token.start < end ? token.start : end;
    }
    return arena_copy(arena, start, (size_t)(end - start));
}

static bool define_like_source(struct creation *creation, struct db *source, struct error *err)
{
    struct cursor in;
    if (!my_show_table(source, creation->source->name, creation->arena, &in, err)) {
        return false;
    }
    token_find(&in, "(");
    const char *counter = NULL;
    for (bool more = true; more;) {
        struct token first = token_peek(in);
        struct token end = token_end_of_item(&in);
        struct cursor item = cursor_over(first.start, (size_t)(end.start - first.start));
        while (item.remaining > 0 && item.at[item.remaining - 1] == '\n') {
            item.remaining--;
        }
        more = token_is(end, ",");
        if (first.kind == TOKEN_NAME) {
            const char *definition = column_definition(creation->source, item, creation->arena);
            int number = table_find_column(creation->source, token_name(first, creation->arena), true);
            /* A table can have only one counter, and a row ID is one. */
            const char *counting = strstr(definition, " AUTO_INCREMENT");
            if (counting != NULL && creation->source->key_count == 0 && token_occurs(item, "AUTO_INCREMENT") &&
                requires_primary_keys(creation)) {
                definition = arena_copy(creation->arena, definition, (size_t)(counting - definition));
            }
            if (number >= 0 &&
                !enum_labels_restore(source, creation->source, (size_t)number, creation->arena, &definition, err)) {
                return false;
            }
            sql_add(&creation->body, "%R\n    %R", creation->body.text.length > 0 ? "," : "(", definition);
            if (creation->columns != NULL && number >= 0) {
                creation->columns[number] = definition;
            }
            counter = token_occurs(item, "AUTO_INCREMENT") ? token_name(first, creation->arena) : counter;
        } else {
            take_index(creation, item, &counter);
        }
    }
    if (creation->source->key_count == 0) {
        add_row_id(creation);
    }
    /* MyISAM lets a counter be a later column of an index, and InnoDB does not. */
    if (counter != NULL) {
        sql_add(&creation->body, ",\n    KEY spillway_counter (%N)", counter);
    }
    sql_add(&creation->body, "\n) ENGINE = InnoDB ROW_FORMAT = DYNAMIC");
    for (struct token token; (token = token_next(&in)).kind != TOKEN_END && !token_is(token, "PARTITION");) {
        if (TOKEN_IS_ANY(token, "CHARSET", "COLLATE") && token_skip(&in, "=")) {
            sql_add(&creation->body, " %R %N", token_is(token, "CHARSET") ? "CHARACTER SET" : "COLLATE",
                    token_name(token_next(&in), creation->arena));
        }
    }
    return true;
}

#define REHEARSAL "CREATE TEMPORARY TABLE spillway_rehearsal %R; DROP TEMPORARY TABLE spillway_rehearsal"

/* CREATE TABLE cannot be rolled back, so the definition is first tried on a temporary table, which is not logged. */
static bool dry_run(struct db *db, const struct table_request *request, const char *body, struct error *err)
{
    if (db_run(db, err, REHEARSAL, body) || err->cause == CAUSE_NO_PRIVILEGE) {
        return true;
    }
    error_wrap(err, "table %s cannot be created at %s", request->source->label, db->label);
    return err->kind == ERROR_STOP &&
           error_hint(err, "create the table there yourself, with the same columns; or leave it out with --exclude");
}

/* Only after a refusal are the tables tried one by one, to name the one at fault. */
static bool dry_run_all(struct db *db, const struct table_request *requests, const char *const *bodies, size_t count,
                        struct error *err)
{
    struct script script = {.db = db};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = script_add(&script, err, REHEARSAL, bodies[i]);
    }
    if (script_end(&script, ok, err) || err->cause == CAUSE_NO_PRIVILEGE) {
        return true;
    }
    ok = err->kind == ERROR_STOP || err->kind == ERROR_CONSTRAINT;
    for (size_t i = 0; ok && i < count; i++) {
        ok = dry_run(db, &requests[i], bodies[i], err);
    }
    return ok;
}

bool my_plan_tables(struct db *db, struct db *source_db, struct table_request *requests, size_t count,
                    struct plan *plan, struct error *err)
{
    bool same_engine = source_db->driver == db->driver;
    const char **bodies = ARENA_NEW(&plan->arena, const char *, count);
    bool ok = true;
    for (struct table_request *request = requests; ok && request < requests + count; request++) {
        struct creation creation = {request->source, &plan->arena, {.db = db}, {.db = db}, NULL};
        if (same_engine && !request->source->derived && my_of(source_db)->is_mariadb == my_of(db)->is_mariadb) {
            ok = define_like_source(&creation, source_db, err);
        } else {
            define_from_model(&creation, same_engine);
        }
        const char *body = sql_finish(&creation.body, &plan->arena);
        const char *indexes = sql_finish(&creation.indexes, &plan->arena);
        bodies[request - requests] = body;
        /* Only these get the comment: the ALTER that removes it makes other new tables look altered. */
        bool has_indexes = indexes[0] != '\0';
        plan_sql(plan, db, "CREATE TABLE IF NOT EXISTS %N %R%R", request->name, body,
                 has_indexes ? sql_format(db, &plan->arena, " COMMENT %S", AWAITS_INDEXES_COMMENT) : "");
        request->after_load =
            has_indexes ? sql_format(db, &plan->arena, "ALTER TABLE %N %R, COMMENT ''", request->name, indexes) : "";
    }
    return ok && dry_run_all(db, requests, bodies, count, err);
}

/* The type without its collation and display width. */
static const char *plain_type(const char *type, struct arena *arena)
{
    const char *collation = strstr(type, " COLLATE ");
    type = collation != NULL ? arena_copy(arena, type, (size_t)(collation - type)) : type;
    const char *size = strchr(type, '(');
    bool is_shown =
        size != NULL && (text_starts_with(size, "(0)") || (size - type >= 3 && text_starts_with(size - 3, "int(")));
    return text_equal(type, "boolean") ? "tinyint"
           : is_shown                  ? arena_format(arena, "%.*s%s", (int)(size - type), type, strchr(size, ')') + 1)
                                       : type;
}

/* How long a string may be depends on what else its row or its key holds. */
bool my_is_own_type(const struct column *target, const struct column *source, bool same_engine, bool is_key)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *type = plain_type(target->type, &arena);
    const char *usual =
        plain_type(my_type_for(source, same_engine, is_key, is_key ? MY_KEY_BYTES : ROW_BYTES, &arena), &arena);
    bool is_shortened = is_key && text_starts_with(usual, "var") && strncmp(type, usual, strcspn(usual, "(")) == 0 &&
                        declared_bytes(source) > MY_KEY_BYTES / MY_MOST_INDEX_PARTS &&
                        (!source->bounded || target->size < source->size);
    return (same_engine && text_equal(type, plain_type(source->type, &arena)) &&
            (text_equal(target->charset, source->charset) || text_equal(target->charset, "utf8mb4"))) ||
           text_equal(type, usual) || is_shortened ||
           (same_engine && enum_labels_may_be_hidden(source) && text_starts_with(type, "varchar(") &&
            target->size >= source->size) ||
           (!is_key && text_equal(type, my_type_for(source, same_engine, false, 0, &arena)));
}

/* The type in a column's definition, with its character set and collation. */
static const char *type_in(const char *definition, struct arena *arena)
{
    struct cursor in = cursor_over(definition, strlen(definition));
    (void)token_next(&in);
    const char *start = token_next(&in).start;
    if (token_comes(&in, "(")) {
        (void)token_take_list(&in, arena);
    }
    const char *end = in.at;
    for (;; end = in.at) {
        struct token token = token_next(&in);
        if (TOKEN_IS_ANY(token, "SET", "COLLATE")) {
            (void)token_next(&in);
        } else if (!TOKEN_IS_ANY(token, "UNSIGNED", "ZEROFILL", "CHARACTER")) {
            return arena_copy(arena, start, (size_t)(end - start));
        }
    }
}

/* The old rows keep the default that the column was added with. `like_source` is its definition there, or NULL. */
static void plan_addition(struct db *db, const struct column_request *request, const char *type,
                          const char *like_source, struct plan *plan)
{
    const struct column *column = &request->source->columns[request->column];
    bool has_value = !text_equal(request->initial, "NULL");
    /* MySQL takes a default for these types only as an expression. */
    bool is_large = !my_of(db)->is_mariadb &&
                    (strstr(type, "text") != NULL || strstr(type, "blob") != NULL || text_starts_with(type, "json"));
    plan_sql(plan, db, "ALTER TABLE %T ADD COLUMN %N %R%R%R", request->table, column->name, type,
             request->not_null ? " NOT NULL" : " NULL",
             has_value ? arena_format(&plan->arena,
                                      is_large || (request->initial[0] != '\'' && strchr(request->initial, '(') != NULL)
                                          ? " DEFAULT (%s)"
                                          : " DEFAULT %s",
                                      request->initial)
                       : "");
    if (like_source != NULL && column->has_default && !column->generated && column->not_null == request->not_null) {
        plan_sql(plan, db, "ALTER TABLE %T MODIFY COLUMN %R", request->table, like_source);
    } else if (has_value) {
        plan_sql(plan, db, "ALTER TABLE %T MODIFY COLUMN %N %R%R", request->table, column->name, type,
                 request->not_null ? " NOT NULL" : " NULL");
    }
}

/* SHOW CREATE TABLE leaves out a collation that is the table's, and the target table may have another. */
static const char *with_collation(const struct db *db, const char *definition, const struct column *column,
                                  struct arena *arena)
{
    struct cursor in = cursor_over(definition, strlen(definition));
    (void)token_next(&in);
    (void)token_next(&in);
    if (token_comes(&in, "(")) {
        (void)token_take_list(&in, arena);
    }
    return column->collation == NULL || TOKEN_IS_ANY(token_peek(in), "CHARACTER", "COLLATE", "COMPRESSED")
               ? definition
               : sql_format(db, arena, "%R CHARACTER SET %N COLLATE %N%R",
                            arena_copy(arena, definition, (size_t)(in.at - definition)), column->charset,
                            column->collation, in.at);
}

bool my_read_column_definition(struct db *db, struct db *source_db, const struct table *source, size_t column,
                               struct arena *arena, const char **definition, struct error *err)
{
    struct creation creation = {
        source, arena, {.db = db}, {.db = db}, ARENA_NEW(arena, const char *, source->column_count)};
    bool ok = source->derived || my_of(source_db)->is_mariadb != my_of(db)->is_mariadb ||
              define_like_source(&creation, source_db, err);
    sql_free(&creation.body);
    sql_free(&creation.indexes);
    *definition = creation.columns[column] != NULL
                      ? with_collation(db, creation.columns[column], &source->columns[column], arena)
                      : NULL;
    return ok;
}

/* A key or an index needs a column of limited length. */
static const char *text_type_for(struct db *db, const struct column *present, const struct column *source,
                                 struct arena *arena)
{
    enum {
        SHORTEST = 100, /* holds any number or time */
        LONGEST = MY_KEY_BYTES / CHARACTER_BYTES
    };
    int64_t size = SHORTEST;
    for (const struct column *const *column = (const struct column *[]){present, source, NULL}; *column != NULL;
         column++) {
        bool is_string = (*column)->kind >= KIND_TEXT && (*column)->kind != KIND_TIME && (*column)->form != FORM_UUID;
        int64_t needed = !is_string ? 0 : (*column)->bounded ? (*column)->size : INT64_MAX;
        size = needed > size ? needed : size;
    }
    return arena_format(arena, "%s CHARACTER SET utf8mb4 COLLATE %s",
                        size > LONGEST ? "longtext" : arena_format(arena, "varchar(%d)", (int)size),
                        my_exact_collation(db));
}

/* A plan would run all its ALTERs before an UPDATE, so the UPDATE gets a transaction of its own. */
static void plan_discarding(struct db *db, const struct column_request *request, struct plan *plan)
{
    const struct column *present = request->present;
    if (present->not_null) {
        plan_alone(plan, db, "ALTER TABLE %T MODIFY COLUMN %N %R NULL", request->table, present->name, present->type);
    }
    plan_alone(plan, db, "UPDATE %T SET %N = NULL", request->table, present->name);
}

bool my_plan_column(struct db *db, struct db *source_db, const struct column_request *request, struct plan *plan,
                    struct error *err)
{
    struct arena *arena = &plan->arena;
    const struct table *source = request->source;
    const struct column *column = &source->columns[request->column];
    bool same_engine = source_db->driver == db->driver;
    const char *definition = NULL;
    if (request->conversion == CONVERT_TO_NULL) {
        plan_discarding(db, request, plan);
    }
    bool ok = !same_engine || request->conversion >= CONVERT_TO_TEXT ||
              (request->present != NULL && !request->retypes && !text_equal(request->present->type, column->type)) ||
              my_read_column_definition(db, source_db, source, request->column, arena, &definition, err);
    const char *type =
        request->present != NULL && !request->retypes ? request->present->type
        : request->present != NULL && request->conversion == CONVERT_TO_TEXT
            ? text_type_for(db, request->present, column, arena)
        : table_is_keyed(source) && table_key_includes(source, request->column)
            ? my_type_for(column, same_engine, true, share_of_index(source, source->key, source->key_count), arena)
            : my_target_type(db, source_db, column, arena);
    if (request->initial != NULL) {
        plan_addition(db, request, definition != NULL ? type_in(definition, arena) : type, definition, plan);
        return ok;
    }
    plan_sql(plan, db, "ALTER TABLE %T %R COLUMN %R", request->table, request->present != NULL ? "MODIFY" : "ADD",
             definition != NULL
                 ? definition
                 : sql_format(db, arena, "%N %R%R", column->name, type, request->not_null ? " NOT NULL" : " NULL"));
    return ok;
}

bool my_plan_drop_key(struct db *db, const struct table *table, struct plan *plan, struct error *err)
{
    (void)err;
    if (table->key_count > 0 && !table->columns[table->key[0]].is_row_id) {
        bool requires_key = my_of(db)->requires_primary_keys;
        plan_sql(plan, db, "ALTER TABLE %T DROP PRIMARY KEY%R%R", table, requires_key ? ", ADD COLUMN " : "",
                 requires_key ? db->driver->dialect.hidden_key : "");
    }
    return true;
}
