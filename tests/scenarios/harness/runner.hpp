// Runs scenarios side by side, each in processes of its own, and prints what became of them.
#pragma once

#include <string>
#include <vector>

namespace scenarios {

struct Options {
  std::string library;               // without one there are only bare runs
  std::vector<std::string> filters;  // parts of names
  std::string except;                // a whole name
  std::vector<std::string> emulator;
  int jobs = 8;
  int timeout_seconds = 90;
  bool guarded_only = false;
  bool self_test = false;
  bool verbose = false;
  bool list = false;
};

// Both return the status for the process.
int run_suite(const Options& options);
int run_body(const std::string& name);

}  // namespace scenarios
