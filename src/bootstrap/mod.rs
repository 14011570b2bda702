//! What a node does on boot, rendered from the spec. No clock, network or SDK here.
