//! The points that a sweep has covered. Kept in a file, they let an interrupted sweep go on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::path::Path;

use machineops_lab::faults::Point;

#[derive(Default)]
pub struct Journal {
    lines: BTreeSet<String>,
    file: Option<File>,
}

impl Journal {
    pub fn from_environment(provider: &str) -> Self {
        let Some(folder) = std::env::var_os("MACHINEOPS_FAULT_JOURNAL") else { return Self::default() };
        std::fs::create_dir_all(&folder).unwrap();
        let path = Path::new(&folder).join(provider);
        let file = File::options().read(true).append(true).create(true).open(path).unwrap();
        let lines = std::io::read_to_string(&file).unwrap().lines().map(String::from).collect();
        Self { lines, file: Some(file) }
    }

    pub fn has(&self, command: &str, point: Point) -> bool {
        self.lines.contains(&line(command, point))
    }

    pub fn add(&mut self, command: &str, point: Point) {
        let line = line(command, point);
        if let Some(file) = &mut self.file {
            file.write_all(format!("{line}\n").as_bytes()).unwrap();
        }
        self.lines.insert(line);
    }

    /// How many points each command has at each place.
    pub fn counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for (group, _) in self.lines.iter().filter_map(|line| line.split_once(':')) {
            *counts.entry(group.to_owned()).or_default() += 1;
        }
        counts
    }
}

fn line(command: &str, point: Point) -> String {
    let verb = command.split(' ').nth(1).unwrap();
    format!("{verb} at the {:?}: {:?} at request {}", point.place, point.fault, point.index)
}
