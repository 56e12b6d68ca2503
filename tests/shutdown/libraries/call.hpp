#pragma once

// What call_record in hosts/common.py makes.
struct Call {
  void (*function)(void*, void*, void*);
  void* arguments[3];

  void operator()() const { function(arguments[0], arguments[1], arguments[2]); }
};
