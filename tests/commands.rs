//! `kubectl machine`, beyond the main job.

mod convert;
mod dry_run;
mod explaining;
mod hosts;
