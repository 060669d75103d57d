/* The lexical rules in which SQL dialects differ. */
#pragma once

#include <stdbool.h>

/* With no flag set: 'strings', "names", `names`, line comments after two hyphens, and block comments. */
struct syntax {
    bool backslash_escapes;     /* in all strings */
    bool escape_strings;        /* E'...' is a string with backslash escapes */
    bool double_quoted_strings; /* "..." is a string, not a name */
    bool dollar_quotes;         /* $tag$...$tag$ is a string */
    bool bracketed_names;       /* [name] */
    bool doubled_brackets;      /* in such a name, ]] stands for ] */
    bool literal_tokens;        /* 1.5e-3 and x'00' are one token each; unsafe where a name may start with a digit */
    bool nested_comments;
    bool hash_comments;
    bool spaced_comments;     /* two hyphens start a comment only before white space or a control character */
    bool executable_comments; /* the server runs the text of a block comment that starts with ! */
    bool mariadb_comments;    /* and of one that starts with M! */
};
