// Loads and stores that an NVSwitch carries out on the memory of every GPU of a multicast object. Only a target that
// has them defines HAS_MULTIMEM, which a CPU core does not. There, these exist:
//
//   template <class T, class Data> Data multimem_load_reduce(Address from, Reduce reduce);
//     Combines the elements of type T that all GPUs have at this place. F32 can only be summed. The order of a sum and
//     its rounding are the switch's.
//   void multimem_store(Address to, Data data);
//     Writes to every GPU, this one included. Like a plain store, it is published by a later release.
//   void multimem_store_flag(Address to, u64 flag);
//     The same for a relaxed flag, which arrives whole and can be polled.
//   void alias_fence();
//     A multicast address and a GPU's own address are aliases of the same memory. Accesses through one are ordered with
//     those through the other only if this fence lies between them, besides the usual release and acquire.
//
// Data is a u32 or a Vec16, and aligned to its size. A multicast address takes no other access, and these no other
// address.
#pragma once
