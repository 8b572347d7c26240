//! Naming a lock's holders in a sentence.

use turnlock::Holder;

use crate::output::{printable, rounded};

/// Such as `"backup" (pid 7 on db1, for 3s)`.
pub(crate) fn describe(holder: &Holder) -> String {
    let process = format!("pid {} on {}, for {}", holder.pid, printable(&holder.host), rounded(holder.age));
    if holder.label.is_empty() { process } else { format!("{:?} ({process})", holder.label) }
}
