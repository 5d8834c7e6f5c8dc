// Waiting without holding a core, so that eight GPUs can share two.
#pragma once
#include "types.h"

namespace standin {

u64 now_ns();
void sleep_ns(u64 ns);
u64 random_below(u64 limit);

// Sleeps until `futex_wake` is called on the word by any process, or for at most 1 ms, since the host's writes wake
// nobody. `idle_rounds` counts the calls since there was last any progress, and lengthens the timeout.
void futex_wait(const u64* word, u64 seen, u32 idle_rounds);
void futex_wake(const u64* word);

}  // namespace standin
