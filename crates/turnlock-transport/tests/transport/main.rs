//! Real sockets on loopback. Discovery needs a network, so `turnlock-peer`'s tests have it.

mod calls;
mod echo;
mod strangers;
