/* Runs the command line, and returns the exit status. `drivers` names those that are built in. */
#ifndef SPILLWAY_CLI_CLI_H
#define SPILLWAY_CLI_CLI_H

int cli_main(int count, char **words, const char *drivers);

#endif
