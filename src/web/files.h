/* Serves the files of page/, which the build embeds in the program. */
#pragma once

#include "web/http.h"

/* Answers the request and returns true if its path is one of those files. */
bool files_answer(struct http_request *request);
