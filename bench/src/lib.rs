//! The bare loops that the benchmarks measure weir against.
