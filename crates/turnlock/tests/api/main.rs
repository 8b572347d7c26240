//! The library as its users meet it, on real stores. It is one binary, since linking is slow.

mod blocking;
mod layering;
mod memory;
#[cfg(all(feature = "postgres", feature = "mysql", feature = "redis"))]
mod mixed;
#[cfg(feature = "redis")]
mod redis;
mod urls;
