// Checks the sentinel packet on values that the benchmark's own data never has.
// The exit code is the line of the check that failed.
#include "element.h"
#include "packet.h"

#define EXPECT(claim)                                                          \
  if (!(claim))                                                                \
  return __LINE__

template <class T> static bool are_all_nan(Vec16 data) {
  for (u32 i = 0; i < 16 / sizeof(typename T::Bits); ++i) {
    if (!__builtin_isnan(element_at<T>(data, i)))
      return false;
  }
  return true;
}

int main() {
  // Data that looks like an empty slot is sent as another NaN.
  Sentinel packet;
  pack(packet, ~Vec16{}, 1);
  EXPECT(has_flag(packet, 1));
  EXPECT(are_all_nan<F32>(payload(packet)) &&
         are_all_nan<F16>(payload(packet)) &&
         are_all_nan<Bf16>(payload(packet)));

  // Zeros of both signs, an infinity and a word with one NaN half pass
  // unchanged.
  const Vec16 data = {0, 0x80000000, 0xff800000, 0xffff3c00};
  for (u32 late = 0; late < 4; ++late) {
    pack(packet, data, 1);
    EXPECT(has_flag(packet, 1) && payload(packet)[late] == data[late]);
    // Any one word may be the last to arrive.
    packet.words[late] = Sentinel::EMPTY;
    EXPECT(!has_flag(packet, 1));
  }
}
