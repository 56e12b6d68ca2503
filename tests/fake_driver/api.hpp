// Declares the implementation of each entry point. One runs with the driver's lock held, and
// reports an error by throwing Failure.
#pragma once

#include "call.hpp"
#include "cuda_abi.hpp"
#include "entry_points.hpp"

namespace fake::api {

#define FAKE_DECLARE(symbol, implementation, since, arity, rule) \
  Signature<decltype(::symbol)>::WithoutResult implementation;
FAKE_IMPLEMENTED(FAKE_DECLARE)
#undef FAKE_DECLARE

void unsupported(const auto&...) { fail(CUDA_ERROR_NOT_SUPPORTED); }

}  // namespace fake::api
