//! Bounded retries. Time passes only through the platform, so that tests need not wait.

use std::time::Duration;

use crate::Error;
use crate::console::Console;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub enum Failure {
    Transient(Error),
    Final(Error),
}

/// Tries until the pauses add up to `patience`.
pub fn retry<T>(
    console: &Console,
    patience: Duration,
    mut attempt: impl FnMut() -> Result<T, Failure>,
) -> Result<T, Error> {
    // The empty first pause lets the platform end the run before anything is sent.
    let mut pause = Duration::ZERO;
    let mut paused = Duration::ZERO;
    loop {
        console.platform.pause(pause).map_err(Error::Interrupted)?;
        paused += pause;
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure::Transient(error)) if paused < patience => {
                console.log(format!("will try again: {}", error.with_causes()));
            }
            Err(Failure::Transient(error) | Failure::Final(error)) => return Err(error),
        }
        pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
    }
}
