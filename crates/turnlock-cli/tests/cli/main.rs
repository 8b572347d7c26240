//! The `turnlock` command, run as real processes against real stores.

mod bad_input;
mod flock;
mod increments;
mod inspection;
mod kinds;
mod loss;
mod manual;
mod rig;
mod signals;
mod stores;
mod terminal;
mod waiting;
