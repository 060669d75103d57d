/* Tells a refused TLS handshake from a dropped connection. Client libraries give both the same code. */
#pragma once

#include "base/error.h"

/* ERROR_STOP if the library's message blames certificates or settings, and otherwise ERROR_RETRY. */
enum error_kind tls_classify_failure(const char *message);
