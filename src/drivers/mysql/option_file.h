/*
 * Reads the clients' option files. The library can too, but it misses most demands for TLS, and lets a file override
 * what the URL says.
 */
#pragma once

#include "base/memory.h"

struct file_option {
    const char *name;  /* with hyphens, and without "loose-" */
    const char *value; /* "1" if it has none */
};

struct file_options {
    struct file_option *items;
    size_t count;
};

/* The groups for clients and for Spillway, from each file that can be read. */
void file_options_read(struct arena *arena, struct file_options *options);
/* The last value that was given, or NULL if there is none or it is empty. */
const char *file_options_find(const struct file_options *options, const char *name);
/* For a switch, which can also be given as enable-NAME, skip-NAME or disable-NAME. */
bool file_options_is_on(const struct file_options *options, const char *name);
