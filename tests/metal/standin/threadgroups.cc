// Runs threadgroups one after another. Their threads are fibers that take turns at barriers.
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

typedef void (*Kernel)(void** buffers, void* integers, unsigned group, unsigned thread);

namespace {

constexpr int kMaxThreads = 1024, kStackBytes = 1 << 16, kFinished = -1;

struct Fiber {
  jmp_buf resume;
  bool started;
  int line;  // of the barrier at which it waits
  char stack[kStackBytes];
} fibers[kMaxThreads];

jmp_buf scheduler;
Kernel kernel;
void **buffers, *integers;
unsigned group, thread;
bool is_first_turn;
const char* fault;

// swapcontext makes a system call, so it only starts each fiber.
void pause_at(int line) {
  fibers[thread].line = line;
  if (!_setjmp(fibers[thread].resume)) _longjmp(scheduler, 1);
}

void serve() {
  for (;;) {
    kernel(buffers, integers, group, thread);
    pause_at(kFinished);
  }
}

[[noreturn]] void start(Fiber& fiber) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack, 0, kStackBytes};
  makecontext(&context, serve, 0);
  fiber.started = true;
  setcontext(&context);
  __builtin_unreachable();
}

__attribute__((noinline)) void take_turn() {
  if (_setjmp(scheduler)) return;
  if (fibers[thread].started) _longjmp(fibers[thread].resume, 1);
  start(fibers[thread]);
}

[[noreturn]] void stop(const char* cause) {
  fault = cause;
  _longjmp(scheduler, 1);
}

void run_group(unsigned threads, bool backwards) {
  is_first_turn = true;
  for (int line = 0; line != kFinished && !fault;) {
    for (unsigned turn = 0; turn < threads && !fault; ++turn) {
      thread = backwards ? threads - 1 - turn : turn;
      take_turn();
      is_first_turn = false;
      if (!turn) line = fibers[thread].line;
      if (!fault && fibers[thread].line != line) fault = "threads disagree about a barrier";
    }
  }
}

}  // namespace

extern "C" {

void standin_barrier(int line) { pause_at(line); }

// A threadgroup's memory starts as rubbish.
void standin_spoil(void* memory, size_t bytes) {
  if (is_first_turn) memset(memory, 0x5a, bytes);
}

// What g++'s -fsanitize=bounds,alignment calls.
void __ubsan_handle_out_of_bounds(void*, void*) { stop("an index is outside its array"); }
void __ubsan_handle_type_mismatch_v1(void*, void*) { stop("an access is misaligned"); }

// Gives what went wrong, or null.
const char* standin_dispatch(Kernel function, void** its_buffers, void* its_integers,
                             unsigned groups, unsigned threads, bool backwards) {
  kernel = function, buffers = its_buffers, integers = its_integers, fault = nullptr;
  for (unsigned turn = 0; turn < groups && !fault; ++turn) {
    group = backwards ? groups - 1 - turn : turn;
    run_group(threads, backwards);
  }
  if (fault) {
    for (Fiber& fiber : fibers) fiber.started = false;
  }
  return fault;
}
}
