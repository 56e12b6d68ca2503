// Lets a host go on once cuguard has reported, so that it need not guess how long that takes.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

// Whether the JSON log holds a whole finding, of this check if one is named. Never in a bare run.
inline bool has_reported(const std::string& check = "") {
#ifdef _WIN32
  const wchar_t* name = _wgetenv(L"CUGUARD_LOG_FILE");
#else
  const char* name = std::getenv("CUGUARD_LOG_FILE");
#endif
  if (name == nullptr) return false;
  const std::string wanted = R"("check":")" + (check.empty() ? "" : check + '"');
  std::ifstream log{std::filesystem::path(name)};
  for (std::string line; std::getline(log, line) && !log.eof();) {
    if (line.find(wanted) != std::string::npos) return true;
  }
  return false;
}
