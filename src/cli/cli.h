/* Runs the command line, and returns the exit status. `drivers` names those that are built in. */
#pragma once

int cli_main(int count, char **words, const char *drivers);
