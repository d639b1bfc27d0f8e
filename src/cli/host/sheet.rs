//! Finds the table in a CSV file as spreadsheets and people save it.

use anyhow::{Result, anyhow, bail, ensure};
use csv::StringRecord;

use super::row::Row;
use crate::cli::terminal::warn;

const MOST_ROWS: usize = 20_000;
const HEADER_WITHIN: usize = 50;
/// Added as a last row. If it does not come back as one, an open quote has swallowed it.
const END: &str = "\0";

type Field = fn(&mut Row) -> &mut String;

/// Each column's own heading, then others that mean the same, in letters and digits alone.
const COLUMNS: [(&[&str], Field); 10] = [
    (&["name", "hostname", "host"], |row| &mut row.name),
    (&["bmc", "bmcaddress", "bmcurl", "bmcip"], |row| &mut row.bmc),
    (&["username", "user", "bmcusername", "bmcuser"], |row| &mut row.username),
    (&["password", "bmcpassword"], |row| &mut row.password),
    (&["rack"], |row| &mut row.rack),
    (&["mac", "macaddress"], |row| &mut row.mac),
    (&["address", "ipaddress"], |row| &mut row.address),
    (&["gateway"], |row| &mut row.gateway),
    (&["diskserial"], |row| &mut row.disk_serial),
    (&["labels", "label"], |row| &mut row.labels),
];

/// Each row under its number in a spreadsheet.
pub fn read(text: &str) -> Result<Vec<(usize, Result<Row, String>)>> {
    let text = format!("{}\n{END}", text.replace("\r\n", "\n").replace('\r', "\n"));
    let has_header = |separator: &u8| records(&text, *separator).take(HEADER_WITHIN).any(|(_, it)| is_header(&it));
    let separator = b",;\t|".iter().copied().find(has_header).ok_or_else(|| {
        anyhow!("no row at the top has the headings name and bmc. Add them, and save the file as CSV UTF-8")
    })?;
    let mut records = records(&text, separator).skip_while(|(_, record)| !is_header(record));
    let mut last = records.next().unwrap_or_default();
    let header = Header::new(&last.1)?;
    let mut rows = Vec::new();
    for (number, record) in records {
        if record.as_slice() == END && record.len() == 1 {
            ensure!(!rows.is_empty(), "there is no row under the headings");
            return Ok(rows);
        }
        rows.extend(header.row(&record).map(|row| (number, row)));
        ensure!(rows.len() <= MOST_ROWS, "there are over {MOST_ROWS} rows: split the file");
        last = (number, record);
    }
    bail!("row {} opens a quote that is never closed: close it, or write a quote in a value twice", last.0)
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // Text in memory, of any shape, cannot fail to be read. The reader passes over empty lines, which have numbers too.
    reader.into_records().map_while(Result::ok).scan(0, |number, record| {
        let start = record.position().map_or(0, |position| position.byte() as usize);
        *number += 1 + text.as_bytes()[start..].iter().take_while(|byte| **byte == b'\n').count();
        Some((*number, record))
    })
}

fn plain(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn is_header(record: &StringRecord) -> bool {
    COLUMNS[..2].iter().all(|(headings, _)| record.iter().any(|cell| headings.contains(&plain(cell).as_str())))
}

struct Header {
    headings: Vec<String>,
    fields: Vec<(usize, Field)>,
    /// As in `name, bmc`. Spaces around a value are then layout.
    is_padded: bool,
}

impl Header {
    fn new(record: &StringRecord) -> Result<Self> {
        let mut headings: Vec<_> = record.iter().map(plain).collect();
        while headings.pop_if(|last| last.is_empty()).is_some() {}
        let mut fields = Vec::new();
        for (names, field) in COLUMNS {
            let Some(name) = names.iter().find(|name| headings.iter().any(|heading| heading == *name)) else {
                continue;
            };
            let places: Vec<_> = (0..headings.len()).filter(|place| headings[*place] == *name).collect();
            ensure!(places.len() == 1, "{} columns are headed {name}: keep one", places.len());
            fields.push((places[0], field));
        }
        let unused = record.iter().enumerate().filter(|(place, _)| fields.iter().all(|(used, _)| used != place));
        for (_, heading) in unused.filter(|(_, heading)| !heading.trim().is_empty()) {
            warn(format!("the column {:?} is not used", heading.trim()));
        }
        Ok(Self { headings, fields, is_padded: record.iter().any(|heading| heading != heading.trim()) })
    }

    /// `None` for a row that is empty, a comment, or the headings again.
    fn row(&self, record: &StringRecord) -> Option<Result<Row, String>> {
        let mut row = Row::default();
        for (place, field) in &self.fields {
            *field(&mut row) = record.get(*place).unwrap_or_default().to_owned();
        }
        let filled: Vec<_> = record.iter().map(str::trim).filter(|cell| !cell.is_empty()).collect();
        let is_comment = row.name.trim().starts_with('#') || matches!(filled[..], [only] if only.starts_with('#'));
        let is_repeat =
            self.fields.iter().all(|(place, _)| record.get(*place).map(plain).as_ref() == self.headings.get(*place));
        if filled.is_empty() || is_comment || is_repeat {
            return None;
        }
        if record.iter().skip(self.headings.len()).any(|cell| !cell.trim().is_empty()) {
            return Some(Err(
                "it has more values than there are headings: put quotes around a value that holds the separator".into(),
            ));
        }
        if !self.is_padded && !row.password.trim().is_empty() && row.password != row.password.trim() {
            return Some(Err(
                "the password starts or ends with a space: remove that, or put it in a Secret yourself".into()
            ));
        }
        for (place, field) in &self.fields {
            let value = field(&mut row);
            if value.starts_with(' ') && value.trim().starts_with('"') {
                let heading = &self.headings[*place];
                return Some(Err(format!("{heading} has a space before its opening quote: remove the space")));
            }
            // Excel keeps ="007" from becoming a number.
            let trimmed = value.trim();
            *value = trimmed.strip_prefix("=\"").and_then(|it| it.strip_suffix('"')).unwrap_or(trimmed).to_owned();
            if value.contains(char::REPLACEMENT_CHARACTER) {
                return Some(Err(format!("{} is not in UTF-8: save the file as CSV UTF-8", self.headings[*place])));
            }
        }
        Some(Ok(row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(text: &str) -> Vec<String> {
        let spell = |row: Row| format!("{} {} {}", row.name, row.bmc, row.password);
        read(text)
            .unwrap()
            .into_iter()
            .map(|(number, row)| format!("{number}: {}", row.map_or_else(|why| why, spell)))
            .collect()
    }

    #[test]
    fn a_table_is_found_however_it_was_saved() {
        let cases = [
            ("name,bmc,password\na,b,\"p,;\"\"\"", "2: a b p,;\""),
            ("sep=;\r\nHost name;BMC IP;Password\r\na;b;p,q\r\n;;\r\n", "3: a b p,q"),
            ("Our servers, all racks\r\rbmc\tname\tnotes\rb\ta\tnew\r", "4: a b "),
            ("name | bmc | password\n# gone, for now\n\n\na | b | p \nname | bmc | password\n", "5: a b p"),
            (",name,bmc,password,,\n0,a,b,\"=\"\"007\"\"\",,\n", "2: a b 007"),
            ("notes,name,bmc\n\"two\nlines\",,\n,a,b", "2:   "),
            ("password,name,bmc\n#1,a,b", "2: a b #1"),
        ];
        for (text, want) in cases {
            assert_eq!(summary(text)[0], want, "{text:?}");
        }
        assert_eq!(summary("notes,name,bmc\n\"two\nlines\",a,b\n\n,c,d"), ["2: a b ", "4: c d "]);
    }

    #[test]
    fn what_is_ambiguous_is_named() {
        for (row, word) in [
            ("a,b,p,q", "more values"),
            ("a,b,p ", "space"),
            ("a, \"b\",p", "opening quote"),
            ("a,b,p\u{fffd}", "UTF-8"),
        ] {
            let found = summary(&format!("name,bmc,password\n{row}")).concat();
            assert!(found.starts_with("2: ") && found.contains(word), "{found}");
        }
        let too_long = format!("name,bmc\n{}", "a,b\n".repeat(MOST_ROWS + 1));
        let files = [
            ("a,b\n", "headings name and bmc"),
            ("name,bmc\n\n", "no row under"),
            ("name,bmc,mac,MAC\na,b", "2 columns are headed mac"),
            ("name,bmc\na,b\nc,\"d\ne,f\n", "row 3 opens a quote"),
            (&too_long, "split the file"),
        ];
        for (text, words) in files {
            assert!(read(text).err().unwrap().to_string().contains(words), "{words}");
        }
    }
}
