/* Parses the statements about sets, queue maps (which become sets) and SQL statements. */
#pragma once

#include "admin/asnclp/parse/grammar.h"

/* Each parses the rest of a statement whose first words have been taken. */
void parse_sets_create(struct grammar *grammar);
void parse_sets_alter(struct grammar *grammar);
void parse_sets_drop(struct grammar *grammar);
void parse_sets_create_map(struct grammar *grammar);
void parse_sets_drop_map(struct grammar *grammar);
void parse_sets_create_statement(struct grammar *grammar);
void parse_sets_drop_statement(struct grammar *grammar);
