//! What Kubernetes takes as a name.

pub fn is_object_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, "-") && part == part.to_lowercase())
}

pub fn is_label_value(text: &str) -> bool {
    text.len() <= 63 && is_word(text, "-_.")
}

fn is_word(text: &str, inner: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || inner.contains(c))
}
