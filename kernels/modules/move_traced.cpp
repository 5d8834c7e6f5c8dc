#include "traced.h"

namespace traced {
#include "direct.h"
#include "exchange.h"

TRACED_KERNEL(packet_move_2, ExchangeArgs<2>, packet_move)
TRACED_KERNEL(packet_move_4, ExchangeArgs<4>, packet_move)
TRACED_KERNEL(packet_move_8, ExchangeArgs<8>, packet_move)
TRACED_KERNEL(packet_move_16, ExchangeArgs<16>, packet_move)
TRACED_KERNEL(direct_move, DirectArgs<16>, move_directly)
}  // namespace traced
