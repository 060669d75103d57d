/* Parses the statements about control tables and registrations. */
#pragma once

#include "admin/asnclp/parse/grammar.h"

/* Each parses the rest of a statement whose first words have been taken. */
void parse_sources_create_control_tables(struct grammar *grammar);
void parse_sources_drop_control_tables(struct grammar *grammar);
void parse_sources_create(struct grammar *grammar);
void parse_sources_drop(struct grammar *grammar);
