// The least that a CUPTI tool can do: an empty callback on every driver call. The driver loads
// this library when CUDA_INJECTION64_PATH names it.
#include <cupti.h>

#include <cstdio>
#include <cstdlib>

extern "C" int InitializeInjection() {
  const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
  CUpti_SubscriberHandle subscriber;
  if (cuptiSubscribe(&subscriber, ignore, nullptr) != CUPTI_SUCCESS ||
      cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API) != CUPTI_SUCCESS) {
    std::fputs("CUPTI refused the subscription\n", stderr);
    std::_Exit(1);
  }
  return 1;
}
