// A library that gets closed: built once without start files, and once on top of another library.
#include <stdio.h>
#include <unistd.h>

void write_line(const char* line) { dprintf(STDOUT_FILENO, "%s\n", line); }
