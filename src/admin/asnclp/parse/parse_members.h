/* Parses the statements about members and Q subscriptions, which take the same clauses. */
#pragma once

#include "admin/asnclp/parse/grammar.h"

/* Each parses the rest of a statement whose first words have been taken. */
void parse_members_create(struct grammar *grammar);
void parse_members_drop(struct grammar *grammar);
void parse_members_create_qsubs(struct grammar *grammar);
void parse_members_drop_qsubs(struct grammar *grammar);
