//! The one draw that is not keyed, and that no batch depends on.

use std::time::Duration;

use rand::TryRng;
use rand::rngs::SysRng;

use super::generator::KeyedRng;

/// Takes up to half off at random, so that ranks which failed together do not come back together.
pub(crate) fn jittered(pause: Duration) -> Duration {
    pause - pause.mul_f64(KeyedRng::new(SysRng.try_next_u64().unwrap_or(0)).uniform(0.0, 0.5))
}
