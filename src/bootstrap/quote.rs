//! tera escapes neither YAML, shell nor unit files, so every value passes one of these filters.

use serde_json::{Value, json};
use tera::{Kwargs, State, Tera};

pub fn tera() -> Tera {
    let mut tera = Tera::new();
    tera.register_filter("yaml", |value: &tera::Value, _: Kwargs, _: &State| yaml(&json!(value)));
    tera.register_filter("shell", |value: &str, _: Kwargs, _: &State| shell(value));
    tera.register_filter("systemd", |value: &str, _: Kwargs, _: &State| systemd(value));
    tera.register_filter("systemd_setting", |value: &str, _: Kwargs, _: &State| systemd_setting(value));
    tera
}

/// JSON is YAML, once the characters that YAML forbids or takes for line breaks are escaped.
pub fn yaml(value: &Value) -> String {
    let escape = |c: char| match c {
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    value.to_string().chars().map(escape).collect()
}

fn shell(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// One argument of an `ExecStart=` line, with no specifier or variable expanded in it.
fn systemd(argument: &str) -> String {
    systemd_setting(argument).replace('$', "$$")
}

/// One item of a setting such as `Environment=`, in which `$` means nothing.
fn systemd_setting(item: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '%' => "%%".to_owned(),
        c if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        c => c.to_string(),
    };
    format!("\"{}\"", item.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_argument_stays_one_literal_word() {
        assert_eq!(systemd("a \"b\"\n%h $HOME \\"), r#""a \"b\"\x0a%%h $$HOME \\""#);
    }
}
