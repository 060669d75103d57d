#include "admin/asnclp/parse/parse_sources.h"

static void parse_parameters(struct scanner *in, int64_t *parameters)
{
    scanner_need(in, "(");
    do {
        int which = scanner_choose(in, capture_parameter_names);
        parameters[which] = text_equal(capture_parameter_names[which], "memory_limit")
                                ? scanner_number(in, SMALLEST_MEMORY, "a number of bytes, at least 65536")
                                : scanner_number(in, 0, "a whole number");
    } while (scanner_take(in, ","));
    scanner_need(in, ")");
}

static void parse_control_tables(struct grammar *grammar, enum task_kind kind)
{
    static const char *const roles[] = {[FOR_CAPTURE] = "CAPTURE SERVER",
                                        [FOR_APPLY_CONTROL] = "APPLY CONTROL SERVER",
                                        [FOR_APPLY] = "APPLY SERVER",
                                        NULL};
    static const unsigned needs[] = {
        [FOR_CAPTURE] = NEEDS_CAPTURE, [FOR_APPLY_CONTROL] = NEEDS_CONTROL, [FOR_APPLY] = NEEDS_TARGET};
    struct scanner *in = &grammar->in;
    struct script_task task = grammar_begin_task(grammar, kind);
    task.control.role = (enum control_role)scanner_choose(in, roles);
    for (size_t i = 0; i < CAPTURE_PARAMETER_COUNT; i++) {
        task.control.parameters[i] = -1;
    }
    if (scanner_take_quietly(in, "IN|USING|ZOS|NONIBM|ARCHLEVEL")) {
        grammar_ignore(grammar, "the placement and tuning of control tables", NULL);
        grammar_skip(grammar, "PARAMETERS");
    }
    if (kind == TASK_CREATE_CONTROL_TABLES && task.control.role == FOR_CAPTURE && scanner_take(in, "PARAMETERS")) {
        parse_parameters(in, task.control.parameters);
    }
    grammar_add_task(grammar, &task, needs[task.control.role]);
}

void parse_sources_create_control_tables(struct grammar *grammar)
{
    parse_control_tables(grammar, TASK_CREATE_CONTROL_TABLES);
}

void parse_sources_drop_control_tables(struct grammar *grammar)
{
    parse_control_tables(grammar, TASK_DROP_CONTROL_TABLES);
}

static void parse_tables(struct grammar *grammar, struct script_task *task)
{
    scanner_need(&grammar->in, "(");
    do {
        *ARENA_PUSH(grammar->arena, task->tables.items, task->tables.count) = grammar_tables(grammar, NULL);
    } while (grammar_list_continues(grammar, task->tables.count));
    scanner_need(&grammar->in, ")");
}

static bool parse_image(struct scanner *in)
{
    return scanner_take(in, "IMAGE") && scanner_choose(in, (const char *const[]){"AFTER", "BOTH", NULL});
}

static void parse_columns(struct grammar *grammar, struct source_options *options)
{
    struct scanner *in = &grammar->in;
    if (scanner_take(in, "ALL")) {
        options->before_images = parse_image(in);
        return;
    }
    size_t with_images = 0;
    scanner_need(in, "(");
    do {
        text_list_add(&options->columns, grammar_column(grammar), grammar->arena);
        with_images += parse_image(in);
    } while (grammar_list_continues(grammar, options->columns.count));
    scanner_need(in, ")");
    options->before_images = with_images > 0;
    if (with_images > 0 && with_images < options->columns.count) {
        grammar_notice(grammar, "IMAGE BOTH for one column keeps the before images of all that are registered");
    }
}

static bool take_option(struct grammar *grammar, struct registration_task *registration)
{
    struct scanner *in = &grammar->in;
    struct source_options *options = &registration->options;
    if (grammar_take_once(grammar, "CONFLICT")) {
        options->conflict_level = scanner_choose(in, conflict_level_names);
    } else if (grammar_take_once(grammar, "CAPTURE")) {
        options->changes_only = scanner_choose(in, (const char *const[]){"ALL", "CHANGES", NULL});
    } else if (grammar_take_once(grammar, "UPDATE AS DELETE INSERT")) {
        options->splits_updates = scanner_switch(in);
    } else if (grammar_take_once(grammar, "FORWARDING")) {
        options->recaptures = scanner_switch(in);
    } else if (grammar_take_once(grammar, "FULL REFRESH")) {
        options->disable_refresh = !scanner_switch(in);
    } else if (grammar_take_once(grammar, "CCD")) {
        options->is_ccd = scanner_switch(in);
    } else if (grammar_take_once(grammar, "COMPLETE")) {
        options->complete = scanner_switch(in);
    } else if (scanner_take(in, "ALLOW KEYLESS PARTITIONS")) {
        registration->allow_keyless_partitions = true;
    } else {
        return false;
    }
    return true;
}

static bool take_registration_clause(struct grammar *grammar, struct registration_task *registration)
{
    static const struct ignored_clause ignored[] = {{"PREFIX $", "the name of a before image always starts with X"},
                                                    {"STOP ON ERROR $", "an error stops only the table that has it"},
                                                    {"RMTJRN LIB $ NAME $", NULL},
                                                    {NULL, NULL}};
    struct scanner *in = &grammar->in;
    if (scanner_take(in, "FULL REFRESH ONLY")) {
        registration->options.refresh_only = true;
    } else if (scanner_take(in, "DIFFERENTIAL REFRESH")) {
        registration->options.refresh_only = false;
    } else if (scanner_take(in, "STAGE")) {
        (void)grammar_table(grammar);
        grammar_ignore(grammar, "the name after STAGE", "the CD table's name is generated, and `source list` shows it");
    } else if (scanner_take(in, "NO STAGE")) {
        registration->is_unstaged = true;
    } else if (grammar_take_once(grammar, "COLS")) {
        parse_columns(grammar, &registration->options);
    } else {
        return scanner_take(in, "OPTIONS") || take_option(grammar, registration) || grammar_take_tablespace(grammar) ||
               grammar_take_ignored(grammar, ignored);
    }
    return true;
}

void parse_sources_create(struct grammar *grammar)
{
    struct script_task task = grammar_begin_task(grammar, TASK_CREATE_REGISTRATION);
    task.registration.options =
        (struct source_options){.is_ccd = -1, .complete = -1, .conflict_level = CONFLICTS_STANDARD, .recaptures = true};
    parse_tables(grammar, &task);
    while (take_registration_clause(grammar, &task.registration)) {
    }
    grammar_add_task(grammar, &task, NEEDS_CAPTURE);
}

void parse_sources_drop(struct grammar *grammar)
{
    struct script_task task = grammar_begin_task(grammar, TASK_DROP_REGISTRATION);
    parse_tables(grammar, &task);
    grammar_add_task(grammar, &task, NEEDS_CAPTURE);
}
