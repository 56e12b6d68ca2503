// A library that gets closed, and has no start files to announce it.
#include <stdio.h>
#include <unistd.h>

void write_line(const char* line) { dprintf(STDOUT_FILENO, "%s\n", line); }
