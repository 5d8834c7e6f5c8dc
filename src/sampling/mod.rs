//! Taking samples: when to stop, device clock stamps, background load, and each rank's own log.

pub mod deadline;
pub mod load;
pub mod per_rank;
pub mod stamps;
pub mod stop;
