// The command line.
#include <iostream>

#include <CLI/CLI.hpp>

#include "interpose/launcher/commands.hpp"

namespace cuguard::launcher {
namespace {

using Arguments = std::vector<std::string>;

os::Failure usage_error(const std::string& message) {
  return os::Failure(message, os::Failure::usage);
}

// Cuts the program and its arguments off "run ...", so that the parser never interprets them.
os::Command take_program(Arguments& arguments) {
  if (arguments.empty() || arguments[0] != "run") return {};
  auto argument = arguments.begin() + 1;
  for (; argument != arguments.end() && argument->starts_with('-') && *argument != "--";
       ++argument) {
    const SettingSpec* spec = find_setting(*argument);
    if (!spec) continue;
    const auto next = argument + 1;
    const bool has_next = next != arguments.end() && !next->starts_with("--");
    if (!spec->is_switch()) {
      if (!has_next) throw usage_error(*argument + " needs a value: " + std::string(spec->values));
      ++argument;
    } else if (Settings unused;
               has_next && next + 1 != arguments.end() &&
               (spec->parse(*next, unused) || (next[1] == "--" && next->find('/') == next->npos))) {
      // In "--leak-check yes -- ./app", yes is a value, though a program has that name.
      *argument += '=' + *next;
      argument = arguments.erase(next) - 1;
    }
  }
  os::Command program(argument != arguments.end() && *argument == "--" ? argument + 1 : argument,
                      arguments.end());
  arguments.erase(argument, arguments.end());
  return program;
}

std::string help_for(const SettingSpec& spec) {
  std::string text(spec.help);
  if (!spec.is_switch()) text += ". Takes " + std::string(spec.values);
  if (!spec.is_switch() && !spec.show({}).empty()) text += " (default " + spec.show({}) + ")";
  text += ". [" + std::string(spec.variable) + "]";
  constexpr std::size_t width = 68;
  for (std::size_t start = 0; text.size() - start > width; ++start) {
    start = text.rfind(' ', start + width);
    text[start] = '\n';
  }
  return text;
}

void add_setting(CLI::App& command, const SettingSpec& spec) {
  const std::string flag(spec.flag);
  CLI::Option* option = spec.is_switch()
                            ? command.add_flag(flag)
                            : command.add_option(flag)->type_name(std::string(spec.value_name));
  option->description(help_for(spec))->take_last()->each([&spec, flag](const std::string& text) {
    Settings settings;
    if (const auto problem = apply_setting(spec, text, settings)) {
      throw usage_error(flag + ": " + *problem);
    }
    export_setting(flag, spec.show(settings));
  });
}

void print_settings_table() {
  std::cout
      << "| variable | flag | values | default | meaning |\n| --- | --- | --- | --- | --- |\n";
  for (const SettingSpec& spec : setting_specs()) {
    const std::string fallback = spec.show({});
    std::cout << "| `" << spec.variable << "` | `" << spec.flag << "` | " << spec.values << " | "
              << (fallback.empty() ? "unset" : '`' + fallback + '`') << " | " << spec.help
              << " |\n";
  }
}

CLI::Option* add_format(CLI::App& command, std::string& format, const std::string& other) {
  return command.add_option("--format", format, "How to write the result (default text)")
      ->transform(CLI::IsMember(std::vector<std::string>{"text", other}, CLI::ignore_case));
}

int dispatch(Arguments arguments) {
  const os::Command program = take_program(arguments);

  CLI::App app("Keeps CUDA lifetime mistakes from crashing a program, and names their cause.",
               "cuguard");
  app.set_version_flag("--version", "cuguard " CUGUARD_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Start with: cuguard run -- PROGRAM");

  CLI::App& run_command = *app.add_subcommand("run", "Run a program and its children guarded");
  run_command.footer("The program follows the options: cuguard run [OPTIONS] -- PROGRAM [ARG...]");
  for (const SettingSpec& spec : setting_specs()) add_setting(run_command, spec);
  bool require_cuda = false;
  run_command.add_flag("--require-cuda", require_cuda, "Fail if no CUDA call was seen");

  std::string format;
  CLI::App& doctor_command =
      *app.add_subcommand("doctor", "Show the driver, devices and settings, and test the hooks");
  doctor_command.footer("Paste the output into a bug report.");
  bool wants_self_test = false;
  doctor_command
      .add_flag("--self-test", wants_self_test, "Run the main scenarios on this machine's driver")
      ->excludes(add_format(doctor_command, format, "json"));

  ReportOptions options;
  CLI::App& report_command =
      *app.add_subcommand("report", "Merge JSON logs into distinct findings, worst first");
  report_command.footer("Make the logs with: cuguard run --format json --log-file 'run.%p.json'");
  report_command
      .add_option("LOG", options.logs, "A JSON log, a folder of them, or - for standard input")
      ->required();
  add_format(report_command, format, "sarif");
  report_command
      .add_option("--write-suppressions", options.suppressions_to_write,
                  "Add lines that suppress these findings to a file")
      ->type_name("FILE");
  report_command
      .add_option("--error-exitcode", options.error_exitcode,
                  "The exit status after an error, a warning or a stop of checking")
      ->type_name("STATUS")
      ->check(CLI::Range(0, 255).description(""));

  // An empty group hides a subcommand from the help.
  std::string route;
  CLI::App& probe_command = *app.add_subcommand(probe_subcommand)->group("");
  probe_command.add_option("ROUTE", route)->required();
  const CLI::App& table_command = *app.add_subcommand("settings-table")->group("");

  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    const std::string name = chosen.empty() ? "" : chosen[0]->get_name() + ' ';
    throw usage_error(error.what() + ("; see cuguard " + name + "--help"));
  }

  if (run_command.parsed()) {
    if (program.empty()) throw usage_error("name a program: cuguard run -- PROGRAM");
    run(program, require_cuda);
  }
  if (wants_self_test) self_test();
  if (doctor_command.parsed()) return doctor(format == "json");
  options.as_sarif = format == "sarif";
  if (report_command.parsed()) return report(options);
  if (probe_command.parsed()) return probe_route(route);
  if (table_command.parsed()) {
    print_settings_table();
    return 0;
  }
  std::cerr << app.help();
  return os::Failure::usage;
}

}  // namespace
}  // namespace cuguard::launcher

int main(int argc, char** argv) {
  using namespace cuguard::launcher;
  std::ios::sync_with_stdio(false);
  try {
    const int status = dispatch(os::arguments(argc, argv));
    if (!std::cout.flush()) throw os::Failure("cannot write to standard output");
    return status;
  } catch (const os::Failure& failure) {
    complain(failure.what());
    return failure.status;
  } catch (const std::exception& error) {
    complain(error.what());
    return os::Failure::own;
  }
}
