// Getting the library into a program with LD_PRELOAD, and knowing when the loader will refuse.
#include <elf.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "interpose/launcher/programs.hpp"
#include "interpose/launcher/system.hpp"

namespace cuguard::launcher::os {
namespace {
namespace fs = std::filesystem;

// Keeps empty parts, which in PATH mean the current folder.
std::vector<std::string> split(const std::string& text, const char* separators) {
  std::vector<std::string> parts;
  for (std::size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
    end = text.find_first_of(separators, begin);
    parts.push_back(text.substr(begin, end - begin));
  }
  return parts;
}

// The loader splits LD_PRELOAD at spaces and colons, expands $LIB and its like, and has no escapes.
bool loader_can_spell(const fs::path& path) {
  return path.native().find_first_of(" :$") == std::string::npos;
}

// The link is never removed, since the program may start others at any time. Only this user may
// write to its folder: anyone else who could would be able to make the program load their code.
fs::path spellable_link_to(const fs::path& library) {
  fs::path parent = variable("TMPDIR").value_or("");
  if (!parent.is_absolute() || !loader_can_spell(parent)) parent = "/tmp";
  const fs::path folder = parent / ("cuguard-" + std::to_string(geteuid()));
  mkdir(folder.c_str(), S_IRWXU);
  struct stat facts{};
  if (lstat(folder.c_str(), &facts) != 0 || !S_ISDIR(facts.st_mode) || facts.st_uid != geteuid() ||
      (facts.st_mode & (S_IWGRP | S_IWOTH))) {
    throw Failure("LD_PRELOAD cannot spell " + library.string() + ", and " + folder.string() +
                  " is not a private folder in which to link to it; set TMPDIR");
  }
  const fs::path link = folder / std::to_string(hash_value(library)) / library.filename();
  fs::create_directory(link.parent_path());
  // Renaming replaces the link in one step, while other ranks of the job are loading through it.
  const fs::path draft = link.parent_path() / std::to_string(getpid());
  fs::remove(draft);
  fs::create_symlink(library, draft);
  fs::rename(draft, link);
  return link;
}

fs::path find_on_path(const std::string& program) {
  if (program.find('/') != std::string::npos) return program;
  for (const fs::path folder : split(variable("PATH").value_or("/bin:/usr/bin"), ":")) {
    std::error_code unreadable;
    fs::path file = folder / program;
    if (fs::is_regular_file(file, unreadable) && access(file.c_str(), X_OK) == 0) return file;
  }
  return {};
}

template <class Record>
bool read_at(std::istream& file, std::uint64_t offset, Record& record) {
  file.seekg(static_cast<std::streamoff>(offset));
  return static_cast<bool>(file.read(reinterpret_cast<char*>(&record), sizeof record));
}

fs::path interpreter_or_self(const fs::path& path) {
  char start[256] = {};
  std::ifstream(path).read(start, sizeof start - 1);
  if (std::strncmp(start, "#!", 2) != 0) return path;
  const char* name = start + 2 + std::strspn(start + 2, " \t");
  return std::string(name, std::strcspn(name, " \t\n"));
}

// The loader ignores LD_PRELOAD paths in a program that gains privileges.
std::optional<std::string> privilege_obstacle(const fs::path& path) {
  struct stat file{};
  struct statvfs mount{};
  if (stat(path.c_str(), &file) != 0 || statvfs(path.c_str(), &mount) != 0) return {};
  if (mount.f_flag & ST_NOSUID) return {};
  if ((file.st_mode & S_ISUID) && file.st_uid != getuid()) return "it is setuid";
  if ((file.st_mode & S_ISGID) && file.st_gid != getgid()) return "it is setgid";
  if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) {
    return "it has file capabilities";
  }
  return {};
}

// LD_PRELOAD's entries other than this library, each after a colon.
std::string other_preloads() {
  std::string others;
  for (const std::string& entry : split(variable("LD_PRELOAD").value_or(""), " :")) {
    if (!entry.empty() && fs::path(entry).filename() != library_file_name) others += ':' + entry;
  }
  return others;
}

// musl's loader obeys LD_PRELOAD, cannot link a library made for glibc, and stops the program.
std::optional<std::string> withdraw_if_musl(const fs::path& loader) {
  if (!loader.filename().native().starts_with("ld-musl")) return {};
  const std::string others = other_preloads();
  set_variable("LD_PRELOAD", others.empty() ? std::nullopt : std::optional(others.substr(1)));
  return "it is built for musl";
}

std::optional<std::string> format_obstacle(const fs::path& path) {
  std::ifstream file(path);
  ElfW(Ehdr) header{};
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return {};
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return "it is a 32-bit program";
  // The loader has no interpreter either, but run as a program it does preload.
  if (path.filename().native().starts_with("ld-") || path.filename() == "ld.so") {
    return withdraw_if_musl(path);
  }
  for (unsigned index = 0; index < header.e_phnum; ++index) {
    ElfW(Phdr) segment{};
    if (!read_at(file, header.e_phoff + index * sizeof segment, segment)) return {};
    if (segment.p_type != PT_INTERP) continue;
    std::string loader;
    std::getline(file.seekg(static_cast<std::streamoff>(segment.p_offset)), loader, '\0');
    return withdraw_if_musl(loader);
  }
  return "it is statically linked";
}

}  // namespace

fs::path injectable_path(const fs::path& library) {
  return loader_can_spell(library) ? library : spellable_link_to(library);
}

void inject_into_programs(const fs::path& library) {
  // The library goes first, ahead of a preloaded driver or another interposer. Any other copy of it
  // is left out, since it would report everything twice.
  set_variable("LD_PRELOAD", injectable_path(library).string() + other_preloads());

  // AddressSanitizer stops unless it is loaded first, in case a library ahead of it replaces
  // malloc. This one does not.
  const std::string options = variable("ASAN_OPTIONS").value_or("");
  if (options.find("verify_asan_link_order") != std::string::npos) return;
  set_variable("ASAN_OPTIONS", "verify_asan_link_order=0" + (options.empty() ? "" : ':' + options));
}

std::optional<std::string> obstacle_to_injection(const std::string& program) {
  std::error_code unreadable;
  fs::path path = find_on_path(program);
  if (fs::is_regular_file(path, unreadable)) path = interpreter_or_self(path);
  if (!fs::is_regular_file(path, unreadable)) return {};
  if (auto obstacle = privilege_obstacle(path)) return obstacle;
  return format_obstacle(path);
}

}  // namespace cuguard::launcher::os
