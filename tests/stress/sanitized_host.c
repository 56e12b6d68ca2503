// Built with ThreadSanitizer. Its threads take turns, in a way that orders nothing in the
// sanitizer's eyes. They share only the driver. With "races" they also race on a counter.
#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Enough rounds to push the previous thread's streams out of the quarantine.
enum { thread_count = 4, rounds = 300 };

static CUcontext context;
static atomic_long turn;
static int races;
static int counter;

static void check(CUresult result) {
  if (result != CUDA_SUCCESS) abort();
}

static void do_nothing(void* data) { (void)data; }

static void* work(void* place) {
  while (atomic_load_explicit(&turn, memory_order_relaxed) != (long)place) usleep(1000);
  check(cuCtxSetCurrent(context));
  for (int round = 0; round < rounds; ++round) {
    CUgraph graph;
    CUuserObject object;
    CUstream stream;
    check(cuGraphCreate(&graph, 0));
    check(cuUserObjectCreate(&object, NULL, do_nothing, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    check(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    check(cuGraphDestroy(graph));
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    check(cuLaunchHostFunc(stream, do_nothing, NULL));
    check(cuStreamSynchronize(stream));
    check(cuStreamDestroy(stream));
  }
  if (races) ++counter;
  atomic_fetch_add_explicit(&turn, 1, memory_order_relaxed);
  return NULL;
}

int main(int argc, char** argv) {
  pthread_t threads[thread_count];
  races = argc > 1 && strcmp(argv[1], "races") == 0;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  for (long i = 0; i < thread_count; ++i) pthread_create(&threads[i], NULL, work, (void*)i);
  for (int i = 0; i < thread_count; ++i) pthread_join(threads[i], NULL);
  return 0;
}
