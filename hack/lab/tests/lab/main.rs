//! Tests of the lab itself, with no operator.

mod images;
mod install;
mod join;
mod start;

use std::time::Duration;

/// Waits for `probe` to find something. The limit only keeps a broken test from hanging.
async fn eventually<T, F: Future<Output = Option<T>>>(what: &str, probe: impl Fn() -> F) -> T {
    for _ in 0..2400 {
        if let Some(found) = probe().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("never saw {what}");
}
