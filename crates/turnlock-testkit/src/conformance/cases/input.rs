//! Bad input is refused by name, and the largest good input works.

use std::time::Duration;

use anyhow::Result;
use turnlock_core::ErrorKind::InvalidInput;

use crate::conformance::Rig;
use crate::conformance::expect::{fails_naming, nothing_claimed};

const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub async fn a_bad_name_is_refused(rig: Rig) -> Result<()> {
    let locks = rig.client().await?;
    // The limit is in bytes, not characters.
    for name in [String::new(), "n".repeat(513), "é".repeat(257)] {
        fails_naming(InvalidInput, "name", locks.lock(&name).await)?;
        fails_naming(InvalidInput, "name", locks.try_lock(&name).await)?;
        fails_naming(InvalidInput, "name", locks.lock_all(["good", &name]).await)?;
        fails_naming(InvalidInput, "name", locks.status(&name).await)?;
        fails_naming(InvalidInput, "name", locks.revoke(&name).await)?;
    }
    nothing_claimed(&locks).await
}

pub async fn a_bad_option_is_refused(rig: Rig) -> Result<()> {
    let locks = rig.client().await?;
    for lease in [Duration::ZERO, Duration::from_millis(99), 3 * YEAR, Duration::MAX] {
        fails_naming(InvalidInput, "lease", locks.lock("x").lease(lease).await)?;
    }
    for limit in [0, 10_001, 65_537, u32::MAX] {
        fails_naming(InvalidInput, "limit", locks.lock("x").limit(limit).await)?;
    }
    for cooldown in [2 * YEAR, Duration::MAX] {
        fails_naming(InvalidInput, "cooldown", locks.try_lock("x").cooldown(cooldown).await)?;
    }
    fails_naming(InvalidInput, "label", locks.lock("x").label("l".repeat(257)).await)?;
    nothing_claimed(&locks).await
}

pub async fn an_empty_or_oversized_set_is_refused(rig: Rig) -> Result<()> {
    let locks = rig.client().await?;
    fails_naming(InvalidInput, "name", locks.lock_all(Vec::<String>::new()).await)?;
    let too_many = (0..10_001).map(|number| number.to_string());
    fails_naming(InvalidInput, "000", locks.lock_all(too_many).await)?;
    nothing_claimed(&locks).await
}

pub async fn the_largest_input_works(rig: Rig) -> Result<()> {
    let locks = rig.client().await?;
    let (name, label) = ("é".repeat(256), "\"\\\n\0".repeat(64));
    let _guard = locks.lock(&name).label(&label).limit(10_000).timeout(Duration::MAX).await?;
    assert_eq!(locks.status(&name).await?.holders[0].label, label);
    assert!(locks.try_lock("x").cooldown(YEAR).await?.is_some());
    Ok(())
}
