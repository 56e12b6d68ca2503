// A library for the scenarios to close while the driver still holds one of its functions.

extern "C" void plugin_count(void* counter) {
  auto* count = static_cast<volatile int*>(counter);
  *count = *count + 1;
}

extern "C" void plugin_count_stream_callback(void* /*stream*/, int /*status*/, void* counter) {
  plugin_count(counter);
}
