// Keeps two streams of copies in step, where data passes through a ring in host memory.
#include "wait.h"

struct RelayArgs {
  Watchdog watchdog;
  // Raised to say that the copy before this launch is done. Either address may be 0.
  Address post_at;
  u64 post;
  // Awaited before the copy after this launch begins.
  Address await_at;
  u64 await;
  u32 peer, unused;
};

KERNEL(relay, RelayArgs) {
  if (args.post_at) store_flag<Order::AcqRel>(args.post_at, args.post);
  if (args.await_at) await_count<Order::AcqRel>(args.watchdog, args.peer, args.await_at, args.await);
}
