// The collectives that only move bytes.
#include "direct.h"
#include "exchange.h"

KERNEL(packet_move_bytes, ExchangeArgs) { packet_move(args); }
KERNEL(staged_move_bytes, StagedArgs) { staged_move(args); }
KERNEL(direct_move_bytes, DirectArgs) { direct_move(args); }
