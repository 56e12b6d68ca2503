// cuda.h with every ABI declared under its exported name, and the means to define one of them
// without writing out its parameters.
#pragma once

#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include <cstddef>
#include <tuple>

#include "interop.hpp"
#include "newer_cuda.hpp"

namespace fake {

template <class Function>
struct Signature;

template <class... Parameters>
struct Signature<CUresult CUDAAPI(Parameters...)> {
  template <std::size_t index>
  using Parameter = std::tuple_element_t<index, std::tuple<Parameters...>>;
  using WithoutResult = void(Parameters...);
};

}  // namespace fake

#define FAKE_EACH_0(item, symbol)
#define FAKE_EACH_1(item, symbol) item(symbol, 0)
#define FAKE_EACH_2(item, symbol) FAKE_EACH_1(item, symbol), item(symbol, 1)
#define FAKE_EACH_3(item, symbol) FAKE_EACH_2(item, symbol), item(symbol, 2)
#define FAKE_EACH_4(item, symbol) FAKE_EACH_3(item, symbol), item(symbol, 3)
#define FAKE_EACH_5(item, symbol) FAKE_EACH_4(item, symbol), item(symbol, 4)
#define FAKE_EACH_6(item, symbol) FAKE_EACH_5(item, symbol), item(symbol, 5)
#define FAKE_EACH_7(item, symbol) FAKE_EACH_6(item, symbol), item(symbol, 6)
#define FAKE_EACH_8(item, symbol) FAKE_EACH_7(item, symbol), item(symbol, 7)
#define FAKE_EACH_9(item, symbol) FAKE_EACH_8(item, symbol), item(symbol, 8)
#define FAKE_EACH_10(item, symbol) FAKE_EACH_9(item, symbol), item(symbol, 9)
#define FAKE_EACH_11(item, symbol) FAKE_EACH_10(item, symbol), item(symbol, 10)
#define FAKE_EACH_12(item, symbol) FAKE_EACH_11(item, symbol), item(symbol, 11)
#define FAKE_EACH_13(item, symbol) FAKE_EACH_12(item, symbol), item(symbol, 12)
#define FAKE_EACH_14(item, symbol) FAKE_EACH_13(item, symbol), item(symbol, 13)
#define FAKE_EACH_15(item, symbol) FAKE_EACH_14(item, symbol), item(symbol, 14)
#define FAKE_EACH_16(item, symbol) FAKE_EACH_15(item, symbol), item(symbol, 15)
#define FAKE_PARAMETER(symbol, index) fake::Signature<decltype(::symbol)>::Parameter<index> a##index
#define FAKE_ARGUMENT(symbol, index) a##index

// The head of an exported function, and the arguments with which its body passes the call on.
#define FAKE_EXPORT(symbol, arity) \
  extern "C" CUresult CUDAAPI symbol(FAKE_EACH_##arity(FAKE_PARAMETER, symbol))
#define FAKE_ARGUMENTS(symbol, arity) FAKE_EACH_##arity(FAKE_ARGUMENT, symbol)
