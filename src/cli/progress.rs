//! An operation's steps on the screen: a line for each that has ended, and a live one below them.

use std::time::Duration;

use console::style;
use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressStyle};
use machineops_crds::{MachineOperation, Step, StepStatus};

use super::terminal::{printable, say, screen};
use crate::operation::title;

const SPINNER: &str = "  {spinner:.cyan} {prefix:<22} {elapsed:>7} {wide_msg:.dim}";
const BAR: &str = "  {spinner:.cyan} {prefix:<22} {elapsed:>7} [{bar:20.cyan}] {bytes}/{total_bytes}";
const PLAIN_BAR_WIDTH: u64 = 20;

pub struct Progress {
    /// Absent without a terminal: then each change is a plain line.
    live: Option<ProgressBar>,
    ended: usize,
    last_line: String,
}

impl Progress {
    pub fn new() -> Self {
        let target = ProgressDrawTarget::term(screen(), 20);
        let live = (!target.is_hidden()).then(|| {
            let bar = ProgressBar::with_draw_target(None, target);
            bar.set_style(template(SPINNER));
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        Self { live, ended: 0, last_line: String::new() }
    }

    pub fn show(&mut self, operation: &MachineOperation) {
        let Some(target) = operation.target() else {
            let why = operation.status.as_ref().and_then(|status| status.message.as_deref());
            return if operation.is_finished() {
            } else {
                self.show_current("Queued", why, None)
            };
        };
        for step in target.steps.iter().skip(self.ended).take_while(|step| step.ended_at.is_some()) {
            self.ended += 1;
            self.show_ended(step);
        }
        if let Some(step) = target.current() {
            let install = target.install.as_ref().filter(|_| matches!(step.name, Step::WriteImage | Step::EraseDisk));
            let bytes = install.and_then(|install| {
                Some((install.done_bytes?.try_into().ok()?, install.total_bytes?.try_into().ok()?))
            });
            self.show_current(title(step.name), target.message.as_deref(), bytes);
        }
    }

    fn show_ended(&self, step: &StepStatus) {
        let times = step.started_at.as_ref().zip(step.ended_at.as_ref());
        let seconds = times.map_or(0.0, |(start, end)| end.0.duration_since(start.0).as_secs_f64());
        let text = format!("{:<22} {seconds:>6.1}s", title(step.name));
        match &self.live {
            Some(bar) => {
                bar.println(format!("  {} {text}", if step.failed { style("✗").red() } else { style("✓").green() }));
                bar.reset_elapsed();
            }
            None => say(format!("  {:<6} {text}", if step.failed { "failed" } else { "done" })),
        }
    }

    fn show_current(&mut self, title: &str, detail: Option<&str>, bytes: Option<(u64, u64)>) {
        if let Some(bar) = &self.live {
            bar.set_style(template(if bytes.is_some() { BAR } else { SPINNER }));
            let (done, total) = bytes.unwrap_or_default();
            bar.set_length(total);
            bar.set_position(done);
            bar.set_prefix(title.to_owned());
            return bar.set_message(printable(detail.unwrap_or_default()));
        }
        let detail = match (bytes, detail) {
            (Some((done, total)), _) => {
                let filled = (done.min(total).saturating_mul(PLAIN_BAR_WIDTH) / total.max(1)) as usize;
                format!(
                    "[{:-<2$}] {}",
                    "#".repeat(filled),
                    format_args!("{}/{}", HumanBytes(done), HumanBytes(total)),
                    PLAIN_BAR_WIDTH as usize
                )
            }
            (None, Some(detail)) => detail.to_owned(),
            (None, None) => return,
        };
        let line = format!("  ...    {title:<22} {detail}");
        if line != self.last_line {
            say(&line);
            self.last_line = line;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.live.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn template(text: &str) -> ProgressStyle {
    ProgressStyle::with_template(text).unwrap_or_else(|_| ProgressStyle::default_spinner()).progress_chars("=> ")
}
