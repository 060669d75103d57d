/* Reads a plan file that people may have edited, without connecting to any server. */
#pragma once

#include "define/plan_file/plan_file.h"

/* Reads the file at plan_file->path as UTF-8, with LF line ends. */
MUST_CHECK bool plan_file_read_text(struct plan_file *plan_file, char **text, struct error *err);
void plan_file_restore_line_ends(char *text);
/* Whether the text is a plan file: some line starts with PLAN_FILE_MARK. */
bool plan_file_detect(const char *text);
/* `servers` override the URLs in the text. */
MUST_CHECK bool plan_file_parse(struct plan_file *plan_file, const char *text, const struct servers *servers,
                                struct error *err);
