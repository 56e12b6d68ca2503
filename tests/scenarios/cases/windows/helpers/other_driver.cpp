// A driver that, unlike the fake, lets itself be unloaded.
extern "C" int cuStreamDestroy_v2(void*) { return 0; }
