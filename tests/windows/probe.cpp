// Does what each of its words says, in order.
#include <cuda.h>
#include <process.h>
#include <windows.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>

namespace {

CUstream make_stream() {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuStreamCreate(&stream, 0);
  return stream;
}

void destroy_twice() {
  CUstream stream = make_stream();
  cuStreamDestroy(stream);
  cuStreamDestroy(stream);
}

void print_in_hex(const wchar_t* word) {
  for (const unsigned char byte : std::filesystem::path(word).string()) std::printf("%02x", byte);
  std::printf("\n");
}

}  // namespace

int wmain(int, wchar_t** next) {
  while (*++next != nullptr) {
    const std::wstring word = *next;
    const auto number = [&] { return static_cast<int>(std::wcstoul(*++next, nullptr, 0)); };
    if (word == L"mistake") destroy_twice();
    if (word == L"leak") make_stream();
    if (word == L"cat") std::cout << std::cin.rdbuf();
    if (word == L"close-stderr") std::fclose(stderr);
    if (word == L"set") _wputenv(*++next);
    if (word == L"return") return number();
    if (word == L"_exit") _exit(number());
    if (word == L"ExitProcess") ExitProcess(number());
    if (word == L"TerminateProcess") TerminateProcess(GetCurrentProcess(), number());
    while (word == L"print" && next[1] != nullptr) print_in_hex(*++next);
    if (word == L"child" || word == L"ignored-child") {
      const auto status = static_cast<int>(_wspawnv(_P_WAIT, next[1], next + 1));
      std::printf("child gave %d\n", status);
      return word == L"child" ? status : 0;
    }
  }
  return 0;
}
