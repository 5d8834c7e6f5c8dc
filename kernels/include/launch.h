// What the kernels of all collectives have in common. Mirrored in src/collective/own/args.rs.
#pragma once
#include "wait.h"

struct CommonArgs {
  Watchdog watchdog;
  // Private, zeroed words in which the kernel counts its steps. They are in device memory, so that each replay of a
  // graph gets new flag values.
  Address steps;
  // A private word that gets the steady clock as this operation begins, or 0.
  Address stamp;
  u32 ranks;
  // Whether the next launch has room to start beside this one, and beside those of other ranks on the device.
  u32 next_launch_fits;
};

// A block's last thread is the likeliest to be idle, so it does the work that only one thread must do.
DEVICE bool is_last_thread() { return thread_id() == block_width() - 1; }

// The first thing that every thread does, other than computing. Gives what `stamp_operation` takes.
//
// A small operation lasts about a microsecond, in which a thread runs only a few hundred instructions. So a kernel
// computes all that it can before this, while the previous launch is still running.
template <class Args>
DEVICE Address begin_launch(const Args& args) {
  const Address stamp = computed_now(block_id() == 0 && is_last_thread() ? args.common.stamp : 0);
  prefetch_arguments(args);
  wait_for_previous_launch();
  if (args.common.next_launch_fits) launch_dependents();
  return stamp;
}

// Call just before the first wait for a peer, which hides its cost.
DEVICE void stamp_operation(Address stamp) {
  if (stamp) store(stamp, steady_ticks());
}
