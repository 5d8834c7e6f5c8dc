// Waiting without holding a core, so that eight GPUs can share two.
#pragma once
#include "types.h"

namespace standin {

u64 now_ns();
void sleep_ns(u64 ns);
u64 random_below(u64 limit);

// Sleeps until `wake` is called on the word by any process, or briefly: the host's writes wake nobody.
// `naps` counts the calls since there was last any progress.
void doze(const u64* word, u64 seen, u32 naps);
void wake(const u64* word);

}  // namespace standin
